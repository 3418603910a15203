"""The layers of a forecast's window: scaling its history, and joining its parts into one sequence."""

from typing import TYPE_CHECKING, Final, Literal

from layers.base import Composite, Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node
from layers.kinds.arrangement.spec import Concat
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import Features
from layers.shapes import Shape, fixed, sequence_shape

if TYPE_CHECKING:
    from layers.wiring import Site

HISTORY: Final = "history"
PAST: Final = "past"
FUTURE: Final = "future"
"""The names of a forecast's inputs: `history` holds its targets up to the origin, `past` holds other columns over
the same steps, and `future` holds what is known of the horizon."""
ROUNDING = 1e-6
"""A window's spread below this share of its level is treated as float32 rounding error, and counts as 0."""
BLURRED = 1e-4
"""If a window's spread is below this share of its level, float32 has only about a thousand distinct values within that
spread, or fewer. A reference level (its anchor) is then subtracted first.
"""


class WindowScale(Layer, kind="window_scale"):
    """Scale each feature of a window by that window's own statistics: `y = (x - level) / spread`.

    The level is the mean over the steps, and the spread is the mean absolute deviation from it. A missing value (NaN)
    is left out of both and gives 0. A constant feature also gives 0. A forecast's `history` passes through this layer,
    and the forecast's head undoes the scaling.
    """

    keeps_features = True
    examples = [({}, (6, 1)), ({}, (4, 3))]

    def output_shape(self, x: Shape) -> Shape:
        return fixed(sequence_shape(x))

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        level, spread = _measure_window(graph, x)
        is_zero = graph.node("Or", graph.node("IsNaN", x), graph.node("Equal", spread, 0.0))
        return graph.node("Where", is_zero, 0.0, graph.node("Div", graph.node("Sub", x, level), spread))


class WindowStatistics(Layer):
    """The level of each feature of a window, and then the spread of each, as `window_scale` measures them."""

    type_name = "window_statistics"

    def output_shape(self, x: Shape) -> Shape:
        return (2 * sequence_shape(x)[1],)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.node("Flatten", graph.node("Concat", *_measure_window(graph, x), axis=2))


class WindowAnchor(Layer):
    """Gives each series in a window a reference level (its anchor): its mean if float32 is too coarse for it, else 0.

    The window's features come in pairs: a value in float32, and the remainder that float32 rounds off.
    """

    type_name = "window_anchor"

    def output_shape(self, x: Shape) -> Shape:
        return (sequence_shape(x)[1] // 2,)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        level, spread = _measure_window(graph, _split_pairs(graph, x)[0])
        is_blurred = graph.node("Less", spread, graph.node("Mul", graph.node("Abs", level), BLURRED))
        return graph.node("Flatten", graph.node("Where", is_blurred, level, 0.0))


class AnchoredWindow(Layer):
    """Subtracts each series' reference level (its anchor) from a window, then adds back the digits that float32 lost.

    A series whose anchor is 0 keeps its values as they are.
    """

    type_name = "window_from_anchor"
    arity = (2, 2)

    def output_shape(self, x: Shape, anchors: Shape) -> Shape:
        return x[0], anchors[0]

    def to_onnx(self, graph: OnnxBuilder, x: str, anchors: str) -> str:
        (values, remainders), anchors = _split_pairs(graph, x), graph.node("Unsqueeze", anchors, [1])
        distances = graph.node("Add", graph.node("Sub", values, anchors), remainders)
        return graph.node("Where", graph.node("Equal", anchors, 0.0), values, distances)


def _split_pairs(graph: OnnxBuilder, x: str) -> tuple[str, str]:
    width = sequence_shape(graph.input_shapes[0])[1]
    values, remainders = (graph.node("Slice", x, [first], [width], [2], [2]) for first in (0, 1))
    return values, remainders


def _measure_window(graph: OnnxBuilder, x: str) -> tuple[str, str]:
    """Write the ONNX nodes for a window's level and its spread, each `(batch, 1, features)`."""
    is_missing = graph.node("IsNaN", x)
    count = graph.node("ReduceSum", graph.cast(graph.node("Not", is_missing), "float32"), [1])

    def mean(values: str) -> str:
        total = graph.node(
            "ReduceSum", graph.cast(graph.node("Where", is_missing, 0.0, values), "float64"), [1]
        )
        return graph.cast(
            graph.node("Div", total, graph.cast(graph.node("Max", count, 1.0), "float64")), "float32"
        )

    level = mean(x)
    spread = mean(graph.node("Abs", graph.node("Sub", x, level)))
    varies = graph.node("Greater", spread, graph.node("Mul", graph.node("Abs", level), ROUNDING))
    return level, graph.node("Where", varies, spread, 0.0)


class JoinedWindow(Layer):
    """All the inputs of a forecast side by side, over the steps of the history and then of the horizon.

    An input is zero at the steps that it does not cover.
    """

    type_name = "window"
    arity = (1, 4)

    spans: list[Literal["before", "after", "throughout"]]
    """Which steps each source covers: those before the origin, those after it, or all, for a source that is a
    vector."""

    def count_steps(self, *inputs: Shape) -> tuple[int, int]:
        """Count the steps before the forecast's origin, and the steps after it."""
        lengths = {span: fixed(shape)[0] for span, shape in zip(self.spans, inputs, strict=True)}
        return lengths["before"], lengths.get("after", 0)

    def output_shape(self, *inputs: Shape) -> Shape:
        return sum(self.count_steps(*inputs)), sum(fixed(shape)[-1] for shape in inputs)

    def to_onnx(self, graph: OnnxBuilder, *inputs: str) -> str:
        before, after = self.count_steps(*graph.input_shapes)

        def place_in_window(span: str, x: str) -> str:
            if span == "throughout":
                return graph.node("Expand", graph.node("Unsqueeze", x, [1]), [before + after, 1])
            return graph.node(
                "Pad", x, [0, 0, 0, 0, after, 0] if span == "before" else [0, before, 0, 0, 0, 0]
            )

        return graph.node("Concat", *map(place_in_window, self.spans, inputs), axis=2)


class Window(Composite, kind="window"):
    """All the inputs of a forecast as one sequence: the steps of the history, and then those of the horizon.

    Its features are `history`, `past`, `future`, and the `features` that describe the series. Each is zero at the
    steps that it does not cover. The first layer of a forecast reads this by default, so it need not be written.
    """

    arity = (0, 0)

    def place(self, site: "Site", *sources: Node) -> Node:
        spans = {HISTORY: "before", PAST: "before", FUTURE: "after", Features.type_name: "throughout"}
        if self.type_name not in site.draft.summaries:
            raise InputError("needs the inputs of a forecast", fix="set `data.forecast`, or remove it")
        present = [name for name in spans if name in site.draft.inputs or name in site.draft.summaries]
        parts = list(map(site.read, present))
        if len(parts) == 1:
            return parts[0]
        return site.add(JoinedWindow.parse({"spans": [spans[name] for name in present]}), *parts)


class HistoryInput(Input):
    """The targets of a forecast up to the origin."""

    joined_by = Window

    remainders: bool
    """Whether each feature is followed by another that holds the remainder which float32 rounds off."""

    def prepare(self, site: "Site", fed: Node) -> Node:
        """Add what a head needs to scale a forecast back: levels, spreads, and then any anchors."""
        if not self.remainders:
            site.add(WindowStatistics(), fed, part="statistics")
            return fed
        anchors = site.add(WindowAnchor(), fed, part="anchors")
        values = site.add(AnchoredWindow(), fed, anchors, part="anchored")
        site.add(Concat(), site.add(WindowStatistics(), values, part="spreads"), anchors, part="statistics")
        return values


class PastInput(Input):
    """The columns of a forecast other than its targets, up to the origin."""

    known: list[int]
    """The indices of the features whose values are known over the horizon. The input `future` starts with those."""
