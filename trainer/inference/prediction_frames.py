"""Predictions as tables, with a row for each sample: its id, then the columns of each target."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from trainer.data.column_types import Category, ColumnType
from trainer.data.rows import Array, Rows, as_lists
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import DatasetLoader
from trainer.inference.predictor import Chunk, Predictor
from trainer.readers.tables.cells.labels import as_training_dtype
from trainer.tasks.abilities import PredictionFile, PredictsFiles, TagsText

EXACT_UP_TO = 2**53


FileKeeper = Callable[[str, PredictionFile], str | bytes]
"""A function that takes a target's name and one predicted file, and gives that file's table cell, such as a path."""


def file_content(target: str, file: PredictionFile) -> bytes:
    return file.content


@dataclass(frozen=True)
class PredictionTables:
    """Turns chunks of predictions into the tables that users get."""

    encoding: Encoding
    loader: DatasetLoader
    typed_labels: bool = False
    """Whether labels are given as integers or truth values where the training column held those, rather than as text.
    """
    keep_file: FileKeeper = file_content
    """Takes each prediction that is a file, such as a mask, and gives its cell. By default the cell holds the file's
    bytes.
    """

    def of(
        self,
        predictor: Predictor,
        chunk: Chunk,
        rows: Rows,
        start: int,
        kept: Sequence[pl.Series] = (),
    ) -> pl.DataFrame:
        """Make the table of predictions for a chunk, whose first sample is row `start` of `rows`.

        The `kept` columns are placed after the id.
        """
        count, targets = chunk.samples.count, predictor.network.graph.targets
        values = {name: predictor.values(chunk, name) for name in targets}
        names = [] if rows.ids is None else [_as_text(rows.ids.slice(start, count))]
        if rows.step_ids is not None and any(target.timeline for target in targets.values()):
            names.append(_cast_whole_numbers(rows.step_ids).slice(start, count))
        files = {}
        for encoder in [each for each in self.encoding.targets if isinstance(each, PredictsFiles)]:
            made = encoder.prediction_files(values[encoder.name], rows.take(start + np.arange(count)))
            files[encoder.name] = pl.Series(
                encoder.name, [self.keep_file(encoder.name, file) for file in made]
            )
        further = [column for column in kept if column.name not in [each.name for each in names]]
        types = self.encoding.types if self.typed_labels else {}
        table = make_prediction_table(predictor, chunk, types, [*names, *further], files, values)
        for tagger in [each for each in self.encoding.targets if isinstance(each, TagsText)]:
            own = values[tagger.name]
            answers = predictor.evaluators[tagger.name].answers(own)
            table = tagger.complete_predictions(table, own, answers, rows.take(start + np.arange(count)))
        return self.loader.arrange_predictions(table, rows, start)


def make_prediction_table(
    predictor: Predictor,
    chunk: Chunk,
    types: Mapping[str, ColumnType],
    ids: Sequence[pl.Series] = (),
    files: Mapping[str, pl.Series] | None = None,
    values: Mapping[str, Array] | None = None,
) -> pl.DataFrame:
    """Make a table of the `ids` columns followed by a chunk's predictions.

    Predicted labels get the dtype of their target's column, if `types` lists that column.
    """
    targets = predictor.network.graph.targets
    columns: list[tuple[str | None, pl.Series]] = [(None, each) for each in ids]
    for name in targets:
        if files and name in files:
            columns.append((name, files[name]))
        else:
            own = values[name] if values else predictor.values(chunk, name)
            columns += [
                (name, each) for each in _make_target_columns(predictor, chunk, name, own, types.get(name))
            ]
    return _join_with_unique_names(columns, targets)


def make_table_with_truth(predictor: Predictor, chunk: Chunk, names: Sequence[str]) -> pl.DataFrame:
    """The predictions for the targets in `names`, each followed by `TARGET_actual` where the data has the truth."""
    columns: list[tuple[str | None, pl.Series]] = []
    for name in names:
        evaluator, target = predictor.evaluators[name], predictor.network.graph.targets[name]
        columns += [
            (name, each)
            for each in _make_target_columns(predictor, chunk, name, predictor.values(chunk, name), None)
        ]
        if target.source is None:
            actual = evaluator.actual_column(
                predictor.actual(chunk.samples, name), chunk.samples.labels[name]
            )
            if filled := chunk.samples.filled.get(name):
                actual = actual.set(pl.Series(~filled.values), None)
            actual = actual.rename(f"{name}_actual")
            columns.append(
                (name, as_lists(actual, chunk.lengths(target.timeline)) if target.timeline else actual)
            )
    return _join_with_unique_names(columns, names)


def make_files_with_truth(
    predictor: Predictor, chunk: Chunk, encoding: Encoding, rows: Rows, keep_file: FileKeeper
) -> Iterator[pl.Series]:
    """Yield two columns for each target whose predictions are files: the predicted files, and the true files' paths."""
    for encoder in [each for each in encoding.targets if isinstance(each, PredictsFiles)]:
        made = encoder.prediction_files(predictor.values(chunk, encoder.name), rows)
        yield pl.Series(encoder.name, [keep_file(encoder.name, file) for file in made])
        yield rows.column(encoder.name).rename(f"{encoder.name}_actual")


def _make_target_columns(
    predictor: Predictor, chunk: Chunk, name: str, predicted: Array, kind: ColumnType | None
) -> Iterator[pl.Series]:
    evaluator = predictor.evaluators[name]
    timeline = evaluator.task.target.timeline
    actual = predictor.actual(chunk.samples, name) if name in chunk.samples.targets else None
    for values, holds_labels in evaluator.columns(predicted, actual):
        typed = as_training_dtype(values, kind) if holds_labels and isinstance(kind, Category) else values
        yield typed if timeline is None else as_lists(typed, chunk.lengths(timeline))


def _join_with_unique_names(
    columns: list[tuple[str | None, pl.Series]], targets: Collection[str]
) -> pl.DataFrame:
    """Make a frame of `(target, column)` pairs. A column whose name is taken, or is another target's, gets a `_`
    after it.
    """
    taken, named = set(targets), []
    for target, column in columns:
        name = column.name
        while name != target and name in taken:
            name += "_"
        taken.add(name)
        named.append(column if name == column.name else column.rename(name))
    return pl.DataFrame(named)


def _as_text(ids: pl.Series) -> pl.Series:
    """Spell numeric ids as text without `.0`, for an id column that the network also reads as numbers."""
    return ids.cast(pl.String).str.strip_suffix(".0") if ids.dtype.is_float() else ids


def _cast_whole_numbers(lists: pl.Series) -> pl.Series:
    items = lists.explode()
    is_whole = items.dtype.is_float() and ((items % 1 == 0) & (items.abs() < EXACT_UP_TO)).all()
    return lists.cast(pl.List(pl.Int64)) if is_whole else lists
