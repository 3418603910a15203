"""Learning curves, from the history of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from layers.graph import Target
from trainer.report.blocks import Section
from trainer.report.charts import Axis, Chart, Series
from trainer.scores.metrics import metric_names
from trainer.storage.history import read_history


def learning_section(history_file: Path, targets: Mapping[str, Target], kept: int) -> Section:
    """`kept` is the epoch whose weights the page is about."""
    history = read_history(history_file)
    if history is None or len(history) < kept:
        return Section("Training", [])
    return Section("Training", list(_charts(history, targets, kept)))


def _charts(history: pl.DataFrame, targets: Mapping[str, Target], kept: int) -> Iterator[Chart]:
    epochs = history["epoch"].to_numpy()

    def chart(title: str, caption: str, metric: str, columns: Mapping[str, str]) -> Iterator[Chart]:
        lines = [
            Series("line", epochs, history[column].to_numpy(), name, colours[name])
            for name, column in columns.items()
            if column in history.columns
        ]
        if lines:
            y = Axis.over(metric, *(line.y for line in lines))
            guide = Series("guide", [kept, kept], [y.low, y.high], f"epoch {kept}, kept")
            yield Chart(title, caption, Axis.over("epoch", epochs, kept, whole=True), y, [*lines, guide])

    def validation(target: str) -> str:
        return "validation" if len(targets) == 1 else f"validation, {target}"

    losses = {"training": "train_loss"} | {validation(name): f"validation.{name}.loss" for name in targets}
    colours = {name: index for index, name in enumerate(losses)}
    yield from chart("Loss", "The training loss is the mean over each epoch, as it went.", "loss", losses)
    for name, target in targets.items():
        metric = metric_names(target)[1]
        columns = {validation(name): f"validation.{name}.{metric}"}
        yield from chart(f"Validation {metric}", f"For {name}, after each epoch.", metric, columns)
