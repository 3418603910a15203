import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node, Target
from layers.kinds.arrangement.spec import Concat, Flatten
from layers.kinds.dense.spec import Dense
from layers.shapes import Shape
from layers.tasks.base import OnnxOutput, Task
from layers.tasks.forecast.following import write_factor
from layers.tasks.forecast.settings import IntervalOptions
from layers.tasks.forecast.window.spec import HISTORY
from layers.tasks.quantiles.spec import QuantileTask
from layers.tasks.revision import RevisedTask
from layers.tasks.tweedie.spec import TweedieTask

if TYPE_CHECKING:
    from layers.wiring import Site

START = math.log(math.e - 1)
"""The number whose softplus is 1."""


@dataclass(frozen=True, kw_only=True)
class ForecastTarget(Target):
    """A target that is the next steps of one of the series in the input `history`."""

    position: int
    """The index, among the series in the input `history`, of the series that this target continues."""
    series: int
    """How many series the input `history` holds."""
    is_anchored: bool
    """Whether `history` also holds each value's float32 rounding error. Levels are then relative to a reference level
    for each series (its anchor).
    """


class Forecast(Task, name="forecast"):
    """The task of predicting the next steps of a series, each as `(value - level) / spread` of its window's
    history.

    The head appends the levels, the spreads and any anchors of all the targets to those values, so that they can be
    scaled back.
    """

    noun = "a forecast"
    losses: ClassVar[Mapping[str, Sequence[str]]] = {"mae": (), "mse": (), "huber": ("delta",)}
    onnx_outputs: ClassVar[Sequence[str]] = ("value",)

    target: ForecastTarget

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of all that is predicted for one window."""
        return self.target.shape

    @property
    def own_width(self) -> int:
        """How many values the network predicts for a window, without the levels and spreads that the head appends."""
        return math.prod(self.value_shape)

    @property
    def scale_places(self) -> range:
        """The indices of this target's level, its spread and any anchor among the head's values."""
        return range(self.own_width + self.target.position, self.width, self.target.series)

    @property
    def width(self) -> int:
        return self.own_width + (3 if self.target.is_anchored else 2) * self.target.series

    def check_output(self, name: str, shape: Shape) -> None:
        if shape != (self.own_width,):
            problem = f"the forecast of `{name}` needs a vector of {self.own_width} values"
            raise InputError(problem, fix="use `head`, which sizes itself")

    def head_layers(self, name: str, x: Shape) -> list[Layer]:
        dense = Dense(units=self.own_width)
        return [dense] if len(x) == 1 else [Flatten(), dense]

    def connect(self, site: "Site", source: Node) -> Node:
        """Append the window's levels and spreads, by which the forecast is scaled back."""
        site.read(HISTORY)
        return site.add(Concat(), source, site.draft.nodes[f"{HISTORY}.statistics"], part="with_scale")

    def statistics(self) -> dict[str, Param]:
        """Declare `floor`, the lowest possible forecast. It is 0 for a target that is often 0 and never less, such
        as sales."""
        return {"floor": Param((), -math.inf, "precomputed", double=True)}

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        values = self.in_own_units(graph, self.slice_own_values(graph, y), y, statistics["floor"])
        return [
            OnnxOutput(values, "float64", self.value_shape, "each step of the horizon, in the target's units")
        ]

    def slice_own_values(self, graph: OnnxBuilder, y: str) -> str:
        return graph.reshape(graph.node("Slice", y, [0], [self.own_width], [1]), 1, *self.value_shape)

    def gather_scales(self, graph: OnnxBuilder, y: str) -> list[str]:
        """Write the nodes for this target's level, its spread and any anchor, in float64 and ready to broadcast."""
        ones = [1] * len(self.value_shape)
        return [
            graph.cast(graph.reshape(graph.node("Gather", y, [place], axis=1), 1, *ones), "float64")
            for place in self.scale_places
        ]

    def in_own_units(self, graph: OnnxBuilder, values: str, y: str, floor: Array) -> str:
        level, spread, *anchor = self.gather_scales(graph, y)
        values = graph.node("Add", graph.node("Mul", graph.cast(values, "float64"), spread), level)
        values = graph.node("Add", values, *anchor) if anchor else values
        return graph.node("Max", values, graph.constant(floor, "float64"))


class QuantileForecast(QuantileTask, RevisedTask, Forecast, name="forecast_quantiles", learns="forecast"):
    """The task of predicting several quantiles of each step of a series. They are sorted, so that they never cross."""

    losses: ClassVar[Mapping[str, Sequence[str]]] = {"quantile": ("levels", "follow")}

    @property
    def precedents(self) -> int:
        return IntervalOptions.of(self.loss).follow

    @property
    def value_shape(self) -> tuple[int, ...]:
        return *self.target.shape, len(self.levels)

    def statistics(self) -> dict[str, Param]:
        return super().statistics() | {"stretch": self.stretch_param}

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        stretched = self.stretch_in_onnx(graph, self.slice_own_values(graph, y), statistics["stretch"])
        quantiles = self.in_own_units(graph, stretched, y, statistics["floor"])
        median = graph.node("Gather", quantiles, self.median_index, axis=-1)
        meaning = f"the quantiles at {self.levels_text} of each step, in the target's units"
        return [
            OnnxOutput(quantiles, "float64", self.value_shape, meaning),
            OnnxOutput(median, "float64", self.target.shape, "the median of each step"),
        ]

    def revise_in_onnx(
        self, graph: OnnxBuilder, values: str, earlier: str, actual: str, **statistics: Array
    ) -> str:
        factor = write_factor(graph, earlier, actual, self.levels, self.precedents * self.target.shape[0])
        median = graph.node("Gather", values, [self.median_index], axis=2)
        revised = graph.node("Add", median, graph.node("Mul", graph.node("Sub", values, median), factor))
        return graph.node("Max", revised, graph.constant(statistics["floor"], "float64"))


class TweedieForecast(TweedieTask, Forecast, name="forecast_tweedie", learns="forecast"):
    """The task of predicting the mean of each step of a series of counts or amounts.

    The forecast is `level * softplus(y + START)`. A history without any amount takes the statistic `least` as its
    level.
    """

    def statistics(self) -> dict[str, Param]:
        return {name: Param((), 1.0, "precomputed", double=True) for name in ("mean", "least")}

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        level, spread, *anchor = self.gather_scales(graph, y)
        level = graph.node("Add", level, *anchor) if anchor else level
        zero = graph.constant(0, "float64")
        has_amounts = graph.node("Greater", level, zero)
        shares = graph.node("Softplus", graph.node("Add", self.slice_own_values(graph, y), START))
        base = graph.node("Where", has_amounts, level, graph.constant(statistics["least"], "float64"))
        is_constant = graph.node("And", has_amounts, graph.node("Equal", spread, zero))
        values = graph.node(
            "Where", is_constant, base, graph.node("Mul", base, graph.cast(shares, "float64"))
        )
        return [
            OnnxOutput(values, "float64", self.value_shape, "the mean of each step, in the target's units")
        ]
