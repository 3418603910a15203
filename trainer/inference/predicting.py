"""Predicting a whole source, a chunk at a time: by one model, or by the mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.data.rows import Rows, Split
from trainer.data.tally import Tally
from trainer.dataset.row_loader import RowLoader
from trainer.inference.embedding import compute_layer_outputs
from trainer.inference.prediction_frames import PredictionTables
from trainer.inference.predictor import Predictor
from trainer.inference.several import average_equally, read_in_step
from trainer.readers.in_memory import Readable
from trainer.readers.tables.source_columns import SourceColumns
from trainer.tasks.evaluator_abilities import select_threshold_users

if TYPE_CHECKING:
    from trainer.inference.model import Model

CHUNKS_PER_TABLE = 8
"""How many chunks of predictions are joined into one table.

Building a table has a fixed cost for each column, so wide tables with few rows would be slow.
"""


@dataclass(frozen=True)
class PredictionOptions:
    """What `predict` is asked for besides the plain predictions."""

    threshold: float | None = None
    keep: Sequence[str] = ()
    """The columns of the source to copy into the predictions."""
    layer: str | None = None
    """The layer whose output is added as a column of lists."""
    others: Sequence["Model"] = ()
    """Further models, as `order_for_averaging` gives them, whose predictions are averaged with the first one's."""
    future: Readable | None = None
    """The rows to predict, with their known columns, for a model that goes on from the history in the source."""


def predict_tables(
    model: "Model", source: Readable, tally: Tally, tables: PredictionTables, options: PredictionOptions
) -> Iterator[pl.DataFrame]:
    """Yield the predictions in tables. If they have a layout of their own, there is one table, at the end."""
    if (options.keep or options.layer) and not isinstance(model.loader, RowLoader):
        raise InputError(
            "its predictions have rows of their own", fix="leave out --keep and --layer", place="this model"
        )
    if options.layer and options.others:
        raise InputError("each model has layers of its own", fix="name one model", place="--layer")
    kept = SourceColumns(source, options.keep, model.config.data) if options.keep else None
    models, layout, held = [model, *options.others], None, []
    for readings in read_in_step([each.read_inputs(source, options.future) for each in models]):
        predictor, rows, start = _make_predictor(models, readings, tally, options.threshold), readings[0], 0
        layout = rows.layout
        for chunk in predictor.join_chunks(CHUNKS_PER_TABLE):
            own = start + np.arange(chunk.samples.count)
            table = tables.of(predictor, chunk, rows, start, kept.take(rows.table.take(own)) if kept else ())
            if options.layer:
                table = _add_layer_column(
                    table, model, options.layer, Split(predictor.sampler.split.samples, own)
                )
            if layout is None:
                yield table
            else:
                held.append(table)
            start += len(own)
            del chunk, table  # before the next are made, which may take hundreds of megabytes
    if layout is not None:
        yield layout.arrange(held)


def _make_predictor(
    models: Sequence["Model"], readings: Sequence[Rows], tally: Tally, threshold: float | None
) -> Predictor:
    """Make the predictor of some samples, which `readings` holds as each of the models has read them."""
    splits = [
        Split.whole(each.encoding.encode(rows, Tally() if index else tally, with_targets=False))
        for index, (each, rows) in enumerate(zip(models, readings, strict=True))
    ]
    predictor, *others = (each.predictor(split) for each, split in zip(models, splits, strict=True))
    if others:
        predictor = average_equally(
            splits[0], [predictor, *others], has_given_threshold=threshold is not None
        )
    if threshold is not None:
        predictor.use_threshold(threshold)
    if others and threshold is not None:  # the models may have looked for different classes
        rules = [each.describe_threshold() for each in select_threshold_users(predictor.evaluators.values())]
        tally.remarks += [text for text in rules if text not in tally.remarks]
    return predictor


def _add_layer_column(table: pl.DataFrame, model: "Model", layer: str, split: Split) -> pl.DataFrame:
    outputs = [
        pl.Series(each.ravel())
        for each in compute_layer_outputs(model.network, layer, model.split_by_member(split)[:1])
    ]
    return table.with_columns(pl.Series(f"{layer}_" if layer in table else layer, outputs))
