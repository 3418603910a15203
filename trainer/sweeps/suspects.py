"""Suspects: the training rows, ranked by how likely their labels are wrong, judged by out-of-fold predictions."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from layers.tasks.base import Task
from trainer.data.rows import Ragged, Samples, Split
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import ROWS
from trainer.evaluation.scoring import collect_predictions
from trainer.figures.blocks import Block, Gallery, Picture, Section, TextTable
from trainer.figures.formatting import format_number, shorten
from trainer.inference.model import Model
from trainer.inference.predictor import Predictor
from trainer.readers.tables.source_columns import SourceColumns, is_table, prepend_columns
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
    file: str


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
            first = np.argsort(-table["doubt"].to_numpy(), kind="stable")[:SHOWN]
            rows = split.rows[first]
            cells = _read_cells(model, Split(split.samples, rows))
            for at, line in enumerate(table[first].iter_rows(named=True)):
                own = {column.name: column[at] for column in cells if column.name not in line}
                picture = _draw_sample(encoding, predictor.sampler.take(rows[[at]]))
                file = Path(names[0][int(first[at])]).name if names else ""
                self._shown.append(
                    _Shown(line["doubt"], next(iter(line.values())), _write(line | own), picture, file)
                )

    def rank(self) -> pl.DataFrame:
        whole = pl.concat(self.tables, how="vertical_relaxed")
        return whole.sort("doubt", pl.first(), descending=[True, False], nulls_last=True)

    def build_section(self) -> Section:
        return Section(
            "Labels that may be wrong", list(self._draw(sorted(self._shown, key=_get_rank)[:SHOWN]))
        )

    def _draw(self, first: list[_Shown]) -> Iterator[Block]:
        caption = f"The labels that the models believe least. {folders.SUSPECTS} ranks all held-out rows."
        pictures = [
            Picture(
                base64.b64encode(png).decode(), cells["label"], f"suggested: {cells['suggestion']}", row, file
            )
            for _, row, cells, png, file in first
            if png
        ]
        header = list(dict.fromkeys(name for each in first for name in each.cells))
        rows = [[each.cells.get(name, "") for name in header] for each in first]
        yield TextTable("First suspects", caption, header, rows, text_columns=len(header), wide=True)
        if pictures:
            yield Gallery(
                "Their pictures", "Under each is its label, and the one that is suggested.", pictures
            )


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


def _read_cells(model: Model, split: Split) -> list[pl.Series]:
    """Read the first inputs of some training rows as their table has them, if they come from a table."""
    data, table = model.config.data, split.samples.table
    if table is None or not is_table(source := data.sources()["train"], data):
        return []
    return SourceColumns(source, model.encoding.input_fields[:COLUMNS], data, optional=True).take(
        table.take(split.rows)
    )


def _draw_sample(encoding: Encoding, sample: Samples) -> bytes | None:
    """Draw the first input of one sample that has a picture."""
    fields = ((encoder, sample.inputs[encoder.name]) for encoder in encoding.inputs)
    return next(
        filter(None, (each.preview_picture(x[0]) for each, x in fields if not isinstance(x, Ragged))), None
    )


def _write(cells: dict[str, Any]) -> dict[str, str]:
    texts = {
        name: format_number(cell) if isinstance(cell, float) else str(cell) for name, cell in cells.items()
    }
    return {name: "" if cells[name] is None else shorten(text, CELL_LENGTH) for name, text in texts.items()}
