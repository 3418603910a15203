"""Predictions as tables: a row for each sample, with what names it and each task's columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from trainer.data.rows import as_lists
from trainer.evaluation.inference import Chunk, Predictor
from trainer.tables.labels import as_training_dtype
from trainer.tables.types import Category, ColumnType

EXACT_UP_TO = 2**53
CHUNKS_PER_TABLE = 8
"""A table costs time for each of its columns, so one with thousands of classes must not have too few rows."""


def prediction_tables(
    predictor: Predictor, ids: pl.Series | None, step_ids: pl.Series | None, types: Mapping[str, ColumnType]
) -> Iterator[pl.DataFrame]:
    """A table for each chunk. Labels take the dtype of their target's column, if that is among `types`."""
    targets = predictor.network.graph.targets
    has_steps = any(target.timeline for target in targets.values())
    names = [] if ids is None else [_as_text(ids)]
    names += [_whole_if_possible(step_ids)] if step_ids is not None and has_steps else []
    start = 0
    for chunk in predictor.joined_chunks(CHUNKS_PER_TABLE):
        yield prediction_table(
            predictor, chunk, types, [each.slice(start, chunk.samples.count) for each in names]
        )
        start += chunk.samples.count


def prediction_table(
    predictor: Predictor, chunk: Chunk, types: Mapping[str, ColumnType], ids: Sequence[pl.Series] = ()
) -> pl.DataFrame:
    targets = predictor.network.graph.targets
    columns: list[tuple[str | None, pl.Series]] = [(None, each) for each in ids]
    for name in targets:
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
