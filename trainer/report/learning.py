"""Learning curves, from the history of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from layers.graph import Graph
from layers.kinds.boundary.spec import Scored, scored_layers
from trainer.figures.blocks import Section
from trainer.figures.charts import Axis, Chart, Trace
from trainer.storage.history import read_history
from trainer.tasks.base import list_metric_names

TARGETS_DRAWN = 4
"""The most targets that get learning curves of their own. With more, only the whole loss is drawn."""


def build_learning_section(history_file: Path, graph: Graph, kept: int) -> Section:
    """Chart a run's losses and metrics by epoch, marking `kept`, the epoch whose weights are reported on.

    The section is empty if the history is missing or ends before that epoch.
    """
    history = read_history(history_file)
    if history is None or len(history) < kept:
        return Section("Training", [])
    return Section("Training", list(_draw_curves(history, scored_layers(graph), kept)))


def _draw_curves(history: pl.DataFrame, targets: Mapping[str, Scored], kept: int) -> Iterator[Chart]:
    epochs = history["epoch"].to_numpy()

    def draw_chart(title: str, caption: str, metric: str, columns: Mapping[str, str]) -> Iterator[Chart]:
        lines = [
            Trace("line", epochs, history[column].to_numpy(), name, colours[name])
            for name, column in columns.items()
            if column in history.columns
        ]
        if lines:
            y = Axis.over(metric, *(line.y for line in lines))
            guide = Trace("guide", [kept, kept], [y.low, y.high], f"epoch {kept}, kept")
            yield Chart(title, caption, Axis.over("epoch", epochs, kept, whole=True), y, [*lines, guide])

    def name_validation_curve(target: str) -> str:
        return "validation" if len(targets) == 1 else f"validation, {target}"

    losses = {"training": "train_loss"}
    if len(targets) > TARGETS_DRAWN:
        terms = [
            layer.weight * pl.col(f"validation.{name}.loss")
            for name, layer in targets.items()
            if f"validation.{name}.loss" in history
        ]
        history = history.with_columns(total=pl.sum_horizontal(terms)) if terms else history
        losses["validation"], targets = "total", {}
    losses |= {name_validation_curve(name): f"validation.{name}.loss" for name in targets}
    colours = {name: index for index, name in enumerate(losses)}
    yield from draw_chart(
        "Loss", "The training loss is the mean over each epoch, as it went.", "loss", losses
    )
    for name, layer in targets.items():
        metric = list_metric_names(layer.task)[1]
        columns = {name_validation_curve(name): f"validation.{name}.{metric}"}
        yield from draw_chart(f"Validation {metric}", f"For {name}, after each epoch.", metric, columns)
