from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import Field

from layers.base import Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.kinds.arrangement.spec import Slice
from layers.kinds.boundary.spec import Output
from layers.kinds.pretrained.card import ModelCard
from layers.kinds.pretrained.spec import NamesModel, PreparedInput
from layers.shapes import Shape
from layers.tasks.base import Task
from layers.tasks.forecast.published.card import get_chronos_settings
from layers.tasks.forecast.spec import Forecast, QuantileForecast
from layers.tasks.forecast.window.spec import FUTURE, HISTORY, PAST, HistoryInput

if TYPE_CHECKING:
    from torch import Tensor, nn

    from layers.wiring import Site


class PreparedHistory(HistoryInput, PreparedInput):
    """The history of a forecast whose windows are cut for a published model."""


class PretrainedForecast(NamesModel, Output, kind="pretrained_forecast"):
    """A whole forecast by a published Chronos model, which needs no training. It takes the place of all other layers.

    The model reads the unscaled history, and the known columns if it can. With the loss `mae` it gives its medians,
    with `mse` its means, and with `quantile` its quantiles.
    """

    arity = (0, 0)

    def place(self, site: "Site", *sources: Node) -> Node:
        tasks = {name: self._task(site, name) for name in self._claim(site, most=None)}
        forecasts = [task for task in tasks.values() if isinstance(task, Forecast)]
        if not forecasts or len(forecasts) < len(site.draft.targets):
            raise InputError("forecasts all the targets of `data.forecast`", fix="make it the only layer")
        site.read(HISTORY)
        history, source = site.draft.nodes[HISTORY], self.source.model_dump()
        if not isinstance(history.layer, PreparedHistory):
            return site.add(UnpreparedForecaster(**source), history)
        card, first = history.layer.card, forecasts[0]
        forecaster = PublishedForecaster(
            **source, card=card, horizon=first.target.shape[0], levels=_choose_levels(first, card)
        )
        columns = [name for name in (PAST, FUTURE) if name in site.draft.inputs and site.read(name)]
        inputs = [site.draft.nodes[name] for name in (f"{HISTORY}.anchored", *columns)]
        whole = replace(site, frozen=True).add(forecaster, *inputs)
        for name, task in zip(tasks, forecasts, strict=True):
            here = site.part(name if len(tasks) > 1 else "")
            own = Slice(origin=[task.target.position * task.own_width], extent=[task.own_width])
            node = self._score(here.part("output"), here.add(own, whole, part="own"), name)
            site.draft.outputs[here.name] = node.name
        return node


def _choose_levels(task: Task, card: ModelCard) -> list[float] | None:
    """Choose the levels of the quantiles that a task needs of the model, or None if it needs the mean."""
    if not isinstance(task, QuantileForecast):
        if task.loss.type not in ("mae", "mse") or task.loss.own:
            problem = "a published model is not trained, so its loss only chooses what it gives"
            raise InputError(
                problem, fix="use `mae` for medians, `mse` for means, or `quantile`", key=("loss",)
            )
        return [0.5] if task.loss.type == "mae" else None
    own = get_chronos_settings(card)["quantiles"]
    if task.levels[0] < min(own) or task.levels[-1] > max(own):
        problem = f"`{card.source.model}` knows the quantiles from {min(own):g} to {max(own):g}"
        raise InputError(problem, fix="choose `levels` within that range", key=("loss",))
    return task.levels


class UnpreparedForecaster(NamesModel):
    """Stands in for a published forecaster until the windows have been cut for its model."""

    type_name = PretrainedForecast.type_name

    def output_shape(self, history: Shape) -> Shape:
        return (1,)


class PublishedForecaster(NamesModel):
    """Runs a Chronos model on an unscaled history, and on the known columns' past and future if they follow.

    It gives `(value - level) / spread` for each target, step and level, in that order.
    """

    type_name = PretrainedForecast.type_name

    card: ModelCard = Field(exclude=True, repr=False)
    horizon: int
    levels: list[float] | None
    """The levels of the quantiles to give, or None for the mean."""

    def output_shape(self, history: Shape, *columns: Shape) -> Shape:
        return ((history[1] or 1) * self.horizon * len(self.levels or [0.5]),)

    @cached_property
    def _params(self) -> dict[str, Param]:
        shapes = _import_pipelines().list_tensor_shapes(self.card)
        return {name: Param(shape, role="fixed") for name, shape in shapes.items()}

    def params(self, *inputs: Shape) -> dict[str, Param]:
        return self._params

    def module(self, *inputs: Shape) -> "nn.Module":
        made: nn.Module = _import_pipelines().build_blank_model(self.card)
        return made

    def published_weights(self, *inputs: Shape) -> "dict[str, Tensor]":
        weights: dict[str, Tensor] = _import_pipelines().load_published_weights(self.card)
        return weights

    def make_export_error(self) -> InputError:
        return InputError(
            f"`{self.model}` runs through the Python code of its makers, which no exported model can hold",
            fix="use `stackfit serve` or `stackfit.load`, or train the default network and export that",
        )

    def to_onnx(self, graph: OnnxBuilder, *inputs: str, **weights: Array) -> str:
        raise self.make_export_error()


def _import_pipelines() -> Any:
    """Import the module that builds Chronos models only when one is needed, since it loads torch."""
    return import_module("layers.tasks.forecast.published.pipelines")
