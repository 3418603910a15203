"""Predictions as tables: a row for each sample, with what names it and each task's columns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from trainer.data.rows import Rows, as_lists
from trainer.evaluation.inference import Chunk, Predictor
from trainer.tables.labels import as_training_dtype
from trainer.tables.types import Category, ColumnType
from trainer.tasks.base import PredictionFile, TargetEncoder

EXACT_UP_TO = 2**53
CHUNKS_PER_TABLE = 8
"""A table costs time for each of its columns, so one with thousands of classes must not have too few rows."""


FileKeeper = Callable[[str, PredictionFile], str | bytes]
"""From a target's name and one of its predictions to what stands for that file in the table."""


def file_content(target: str, file: PredictionFile) -> bytes:
    return file.content


@dataclass(frozen=True)
class FileColumns:
    """Makes the columns of the targets whose predictions are files."""

    encoders: Sequence[TargetEncoder]
    rows: Rows
    keep: FileKeeper

    def of(self, predictor: Predictor, chunk: Chunk, start: int) -> dict[str, pl.Series]:
        """The chunk's samples are the rows from `start` on."""
        columns = {}
        for encoder in self.encoders:
            if encoder.predicts_files:
                name, rows = encoder.name, self.rows.take(start + np.arange(chunk.samples.count))
                files = encoder.prediction_files(predictor.values(chunk, name), rows)
                columns[name] = pl.Series(name, [self.keep(name, file) for file in files])
        return columns


def prediction_tables(
    predictor: Predictor,
    ids: pl.Series | None,
    step_ids: pl.Series | None,
    types: Mapping[str, ColumnType],
    files: FileColumns,
) -> Iterator[pl.DataFrame]:
    """A table for each chunk. Labels take the dtype of their target's column, if that is among `types`."""
    targets = predictor.network.graph.targets
    has_steps = any(target.timeline for target in targets.values())
    names = [] if ids is None else [_as_text(ids)]
    names += [_whole_if_possible(step_ids)] if step_ids is not None and has_steps else []
    start = 0
    for chunk in predictor.joined_chunks(CHUNKS_PER_TABLE):
        own_names = [each.slice(start, chunk.samples.count) for each in names]
        yield prediction_table(predictor, chunk, types, own_names, files.of(predictor, chunk, start))
        start += chunk.samples.count


def prediction_table(
    predictor: Predictor,
    chunk: Chunk,
    types: Mapping[str, ColumnType],
    ids: Sequence[pl.Series] = (),
    files: Mapping[str, pl.Series] | None = None,
) -> pl.DataFrame:
    targets = predictor.network.graph.targets
    columns: list[tuple[str | None, pl.Series]] = [(None, each) for each in ids]
    for name in targets:
        if files and name in files:
            columns.append((name, files[name]))
        else:
            columns += [(name, each) for each in _target_columns(predictor, chunk, name, types.get(name))]
    return _with_own_names(columns, targets)


def _target_columns(
    predictor: Predictor, chunk: Chunk, name: str, kind: ColumnType | None
) -> Iterator[pl.Series]:
    evaluator = predictor.evaluators[name]
    timeline = evaluator.task.target.timeline
    actual = predictor.actual(chunk.samples, name) if name in chunk.samples.targets else None
    for values, holds_labels in evaluator.columns(predictor.values(chunk, name), actual):
        typed = as_training_dtype(values, kind) if holds_labels and isinstance(kind, Category) else values
        yield typed if timeline is None else as_lists(typed, chunk.lengths(timeline))


def _with_own_names(columns: list[tuple[str | None, pl.Series]], targets: Collection[str]) -> pl.DataFrame:
    """Each column comes with its target. Any other that would have a target's name, or another's, gets a `_`."""
    taken, named = set(targets), []
    for target, column in columns:
        name = column.name
        while name != target and name in taken:
            name += "_"
        taken.add(name)
        named.append(column if name == column.name else column.rename(name))
    return pl.DataFrame(named)


def _as_text(ids: pl.Series) -> pl.Series:
    """An id that the network also reads as a number is spelt as it was, without `.0`."""
    return ids.cast(pl.String).str.strip_suffix(".0") if ids.dtype.is_float() else ids


def _whole_if_possible(lists: pl.Series) -> pl.Series:
    items = lists.explode()
    is_whole = items.dtype.is_float() and ((items % 1 == 0) & (items.abs() < EXACT_UP_TO)).all()
    return lists.cast(pl.List(pl.Int64)) if is_whole else lists
