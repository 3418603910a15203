"""Predicting a whole source, a chunk at a time: by one model, or by the mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import scored_layers
from trainer.data.in_memory import Readable
from trainer.data.rows import Array, Split
from trainer.data.source_columns import SourceColumns
from trainer.data.tally import Tally
from trainer.evaluation.embedding import layer_outputs
from trainer.evaluation.inference import Chunk, Predictor
from trainer.evaluation.tables import PredictionTables

if TYPE_CHECKING:
    from trainer.evaluation.model import Model

CHUNKS_PER_TABLE = 8
"""A table costs time for each of its columns, so one with thousands of classes must not have too few rows."""


@dataclass(frozen=True)
class PredictionOptions:
    threshold: float | None = None
    keep: Sequence[str] = ()
    """Columns of the source to copy."""
    layer: str | None = None
    """Its output becomes a column of lists."""
    others: Sequence["Model"] = ()
    """Further models, whose predictions are averaged with the first one's."""


def predicted_tables(
    model: "Model", source: Readable, tally: Tally, tables: PredictionTables, options: PredictionOptions
) -> Iterator[pl.DataFrame]:
    if (options.keep or options.layer) and not model.loader.has_sample_in_each_row:
        raise InputError(
            "its predictions have rows of their own", fix="leave out --keep and --layer", place="this model"
        )
    kept = SourceColumns(source, options.keep, model.config.data) if options.keep else None
    others = [_OtherModel(each, model, source) for each in options.others]
    for rows in model.loader.input_rows(source, model.encoding):
        split = Split.whole(model.encoding.encode(rows, tally, with_targets=False))
        predictor, start = Predictor(model.network, split), 0
        _average_thresholds(predictor, others, split)
        if options.threshold is not None:
            predictor.use_threshold(options.threshold)
        for chunk in predictor.joined_chunks(CHUNKS_PER_TABLE):
            own = start + np.arange(chunk.samples.count)
            values = {name: _mean(predictor, chunk, name, others) for name in predictor.outputs}
            table = tables.of(
                predictor, chunk, rows, start, values, kept.at(rows.table.take(own)) if kept else ()
            )
            yield (
                _with_layer(table, model, options.layer, Split(split.samples, own))
                if options.layer
                else table
            )
            start += len(own)


class _OtherModel:
    """It reads the source by its own rules and in its own chunks, and hands its values out as they are asked for."""

    def __init__(self, model: "Model", first: "Model", source: Readable) -> None:
        def outline(each: "Model") -> object:
            tasks = {name: layer.task for name, layer in scored_layers(each.network.graph).items()}
            return {
                name: (task.name, task.target, task.width, task.loss.levels) for name, task in tasks.items()
            }

        if outline(model) != outline(first) or any(
            target.source for target in first.network.graph.targets.values()
        ):
            fix = "average models with the same targets, labels and kind of head; reconstructions cannot be averaged"
            raise InputError("the models do not predict the same thing", fix=fix)
        self.model, self._chunks = model, self._predicted(source)
        self._waiting: dict[str, list[Array]] = {name: [] for name in model.network.graph.targets}

    def _predicted(self, source: Readable) -> Iterator[dict[str, Array]]:
        model = self.model
        for rows in model.loader.input_rows(source, model.encoding):
            predictor = Predictor(
                model.network, Split.whole(model.encoding.encode(rows, Tally(), with_targets=False))
            )
            for chunk in predictor.chunks():
                yield {name: predictor.values(chunk, name) for name in predictor.outputs}

    def take(self, target: str, count: int) -> Array:
        while not self._waiting[target] or sum(map(len, self._waiting[target])) < count:
            if (chunk := next(self._chunks, None)) is None:
                raise InputError(
                    "the models cut this data into different samples", fix="average models of one kind"
                )
            for name, values in chunk.items():
                self._waiting[name].append(values)
        values = np.concatenate(self._waiting[target])
        self._waiting[target] = [values[count:]]
        return values[:count]


def _mean(predictor: Predictor, chunk: Chunk, target: str, others: Sequence[_OtherModel]) -> Array:
    own = predictor.values(chunk, target)
    return np.mean([own, *(each.take(target, len(own)) for each in others)], 0) if others else own


def _average_thresholds(predictor: Predictor, others: Sequence[_OtherModel], split: Split) -> None:
    """Over the models that have one."""
    evaluators = [predictor.evaluators, *(Predictor(each.model.network, split).evaluators for each in others)]
    for name, first in predictor.evaluators.items():
        if stored := [
            each[name].statistics["threshold"] for each in evaluators if "threshold" in each[name].statistics
        ]:
            first.statistics = {**first.statistics, "threshold": np.mean(stored, 0)}


def _with_layer(table: pl.DataFrame, model: "Model", layer: str, split: Split) -> pl.DataFrame:
    outputs = [pl.Series(each.ravel()) for each in layer_outputs(model.network, layer, [split])]
    return table.with_columns(pl.Series(f"{layer}_" if layer in table else layer, outputs))
