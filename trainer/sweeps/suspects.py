"""Suspects: the training rows, ranked by how likely their labels are wrong, judged by out-of-fold predictions."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from layers.tasks.base import Task
from trainer.data.rows import Ragged, Samples
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import ROWS
from trainer.evaluation.scoring import collect_predictions
from trainer.figures.blocks import Block, Gallery, Picture, Section, TextTable
from trainer.figures.formatting import format_number, shorten
from trainer.inference.model import Model
from trainer.inference.predictor import Predictor
from trainer.readers.tables.source_columns import prepend_columns
from trainer.scores.metrics import Predictions
from trainer.storage import folders
from trainer.tasks.evaluator_abilities import AnswersOnce, select_single_answers

SHOWN, COLUMNS, CELL_LENGTH = 18, 6, 240


class _Shown(NamedTuple):
    """One suspect as a page shows it."""

    doubt: float
    row: int
    cells: dict[str, str]
    picture: bytes | None


class Suspects:
    """Collects the suspects of a sweep, fold by fold. A row has a line for each target."""

    def __init__(self) -> None:
        self.tables: list[pl.DataFrame] = []
        self._shown: list[_Shown] = []

    def add(self, model: Model, predictor: Predictor) -> None:
        """Take in the rows that one fold held out."""
        encoding, split = model.encoding, predictor.sampler.split
        for name, evaluator in select_single_answers(predictor.evaluators.values()).items():
            if encoding.sampler != ROWS or name not in encoding.target_fields:
                continue
            batches = (collect_predictions(chunk, name, predictor) for chunk in predictor.chunks())
            separator = model.list_separators.get(name, " ")
            table = pl.concat(
                _tabulate(evaluator, each, split.samples.labels[name], separator) for each in batches
            )
            files = [paths[split.rows].rename(field) for field, paths in split.samples.files.items()]
            names = [each for each in files if each.dtype == pl.String]
            table = prepend_columns(table if len(encoding.targets) > 1 else table.drop("target"), names)
            table = model.loader.arrange_scored_predictions(
                table, split, split.rows, model.config.data.sources()["train"]
            )
            self.tables.append(table)
            for at in np.argsort(-table["doubt"].to_numpy(), kind="stable")[:SHOWN].tolist():
                self._shown.append(
                    _show(table.row(at, named=True), encoding, predictor.sampler.take(split.rows[[at]]))
                )

    def rank(self) -> pl.DataFrame:
        whole = pl.concat(self.tables, how="vertical_relaxed")
        return whole.sort("doubt", pl.first(), descending=[True, False], nulls_last=True)

    def build_section(self) -> Section:
        return Section(
            "Labels that may be wrong", list(self._draw(sorted(self._shown, key=_get_rank)[:SHOWN]))
        )

    def _draw(self, first: list[_Shown]) -> Iterator[Block]:
        caption = (
            f"The rows whose labels the other folds' models believe least. {folders.SUSPECTS} ranks all rows."
        )
        pictures = [
            Picture(base64.b64encode(png).decode(), cells["label"], f"suggested: {cells['suggestion']}", row)
            for _, row, cells, png in first
            if png
        ]
        if pictures:
            yield Gallery("First suspects", caption, pictures)
        header = list(dict.fromkeys(name for each in first for name in each.cells))
        rows = [[each.cells.get(name, "") for name in header] for each in first]
        yield TextTable("First suspects", caption, header, rows, text_columns=len(header), wide=True)


def _get_rank(shown: _Shown) -> tuple[float, int]:
    return -shown.doubt, shown.row


def _tabulate(
    evaluator: AnswersOnce[Task], batch: Predictions, labels: Sequence[str], separator: str
) -> pl.DataFrame:
    def join_items(column: pl.Series) -> pl.Series:
        return (
            column.cast(pl.List(pl.String)).list.join(separator)
            if isinstance(column.dtype, pl.List)
            else column
        )

    (suggestion, _), *_ = evaluator.columns(batch.values, None)
    columns = {
        "target": evaluator.name,
        "label": join_items(evaluator.actual_column(batch.actual, labels)),
        "suggestion": join_items(suggestion),
        "doubt": evaluator.doubt(batch),
    }
    return pl.DataFrame(columns)


def _show(line: dict[str, Any], encoding: Encoding, sample: Samples) -> _Shown:
    """Write a line of the suspects' table as text, and add the first inputs of its sample."""
    cells = {
        name: format_number(cell) if isinstance(cell, float) else str(cell) for name, cell in line.items()
    }
    picture = None
    for encoder in encoding.inputs:
        field = sample.inputs[encoder.name]
        encoded = field.values if isinstance(field, Ragged) else field[0]
        picture = picture or encoder.preview_picture(encoded)
        inputs = encoder.preview_cells(encoded, encoding.input_fields[:COLUMNS])
        cells |= {name: text for name, text in inputs.items() if name not in cells}
    texts = {name: shorten(text, CELL_LENGTH) for name, text in cells.items()}
    return _Shown(line["doubt"], next(iter(line.values())), texts, picture)
