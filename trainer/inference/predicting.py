"""Predicting a whole source, a chunk at a time: by one model, or by the mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.data.rows import Array, Split
from trainer.data.tally import Tally
from trainer.dataset.row_loader import RowLoader
from trainer.inference.averaging import PredictionStream
from trainer.inference.embedding import compute_layer_outputs
from trainer.inference.prediction_frames import PredictionTables
from trainer.inference.predictor import Chunk, Predictor
from trainer.readers.in_memory import Readable
from trainer.readers.tables.source_columns import SourceColumns
from trainer.tasks.evaluator_abilities import select_threshold_users
from trainer.tasks.merging import merge_evaluators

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
    others = [PredictionStream(each, source, options.future) for each in options.others]
    layout, held = None, []
    for rows in model.read_inputs(source, options.future):
        layout = rows.layout
        split = Split.whole(model.encoding.encode(rows, tally, with_targets=False))
        predictor, start = Predictor(model.network, split), 0
        if others:
            _decide_together(predictor, split, options)
        if options.threshold is not None:
            predictor.use_threshold(options.threshold)
        if others and options.threshold is not None:  # the models may have looked for different classes
            rules = [
                each.describe_threshold() for each in select_threshold_users(predictor.evaluators.values())
            ]
            tally.remarks += [text for text in rules if text not in tally.remarks]
        for chunk in predictor.join_chunks(CHUNKS_PER_TABLE):
            own = start + np.arange(chunk.samples.count)
            values = {name: _average(predictor, chunk, name, others) for name in predictor.outputs}
            table = tables.of(
                predictor, chunk, rows, start, values, kept.take(rows.table.take(own)) if kept else ()
            )
            if options.layer:
                table = _add_layer_column(table, model, options.layer, Split(split.samples, own))
            if layout is None:
                yield table
            else:
                held.append(table)
            start += len(own)
    if layout is not None:
        for each in others:
            each.require_layout(layout)
        yield layout.arrange(held)


def _average(predictor: Predictor, chunk: Chunk, target: str, others: Sequence[PredictionStream]) -> Array:
    """The mean of all the models' predictions for one target of a chunk."""
    own = predictor.values(chunk, target)
    return np.mean([own, *(each.take(target, len(own)) for each in others)], 0) if others else own


def _decide_together(predictor: Predictor, split: Split, options: PredictionOptions) -> None:
    """Merge the other models' evaluators into the predictor's, so that its thresholds stand for all the models."""
    others = [Predictor(each.network, split).evaluators for each in options.others]
    for name, own in predictor.evaluators.items():
        predictor.evaluators[name] = merge_evaluators(
            own, [each[name] for each in others], has_given_threshold=options.threshold is not None
        )


def _add_layer_column(table: pl.DataFrame, model: "Model", layer: str, split: Split) -> pl.DataFrame:
    outputs = [pl.Series(each.ravel()) for each in compute_layer_outputs(model.network, layer, [split])]
    return table.with_columns(pl.Series(f"{layer}_" if layer in table else layer, outputs))
