"""Learning curves, from the history of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from layers.graph import Graph
from layers.kinds.boundary.spec import Scored, scored_layers
from trainer.figures.blocks import Section
from trainer.figures.charts import Axis, Chart, Trace
from trainer.storage.history import read_history
from trainer.tasks.base import metric_names

TARGETS_DRAWN = 4
"""Of more targets, only the whole loss is drawn."""


def learning_section(history_file: Path, graph: Graph, kept: int) -> Section:
    """`kept` is the epoch whose weights the page is about."""
    history = read_history(history_file)
    if history is None or len(history) < kept:
        return Section("Training", [])
    return Section("Training", list(_charts(history, scored_layers(graph), kept)))


def _charts(history: pl.DataFrame, targets: Mapping[str, Scored], kept: int) -> Iterator[Chart]:
    epochs = history["epoch"].to_numpy()

    def chart(title: str, caption: str, metric: str, columns: Mapping[str, str]) -> Iterator[Chart]:
        lines = [
            Trace("line", epochs, history[column].to_numpy(), name, colours[name])
            for name, column in columns.items()
            if column in history.columns
        ]
        if lines:
            y = Axis.over(metric, *(line.y for line in lines))
            guide = Trace("guide", [kept, kept], [y.low, y.high], f"epoch {kept}, kept")
            yield Chart(title, caption, Axis.over("epoch", epochs, kept, whole=True), y, [*lines, guide])

    def validation(target: str) -> str:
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
    losses |= {validation(name): f"validation.{name}.loss" for name in targets}
    colours = {name: index for index, name in enumerate(losses)}
    yield from chart("Loss", "The training loss is the mean over each epoch, as it went.", "loss", losses)
    for name, layer in targets.items():
        metric = metric_names(layer.task)[1]
        columns = {validation(name): f"validation.{name}.{metric}"}
        yield from chart(f"Validation {metric}", f"For {name}, after each epoch.", metric, columns)
