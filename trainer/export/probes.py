"""Made-up rows for a model, from what its encoders and its `standardize` layers remember."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from layers.kinds.standardize.spec import Standardize
from trainer.data.encoders.arrays import Arrays
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Series, Tokens
from trainer.data.encoders.table import MICROSECONDS_PER_DAY, Categories, NumberColumn, Numbers
from trainer.data.rows import Array, Field, Ragged, Rows
from trainer.evaluation.model import Model
from trainer.tables.table import Table, line_numbers

LENGTHS = np.array([5, 1, 0, 50, 2, 13, 3, 8, 21])
"""One for each row."""
MISSING_SHARE = 0.1
UNSEEN = "neverseenintraining"


def probe_rows(model: Model) -> Rows:
    """They have missing and unknown values, and an empty sequence."""
    probes = _Probes(model)
    columns: list[pl.Series] = []
    arrays: dict[str, Field] = {}
    for encoder in model.encoding.inputs:
        match encoder:
            case Numbers():
                columns += probes.numbers(encoder.name, encoder.columns, len(LENGTHS))
            case Series():
                columns += map(_as_lists, probes.numbers(encoder.name, encoder.columns, LENGTHS.sum()))
            case Categories():
                columns += [
                    probes.labels(each.name, [*each.values, None], len(LENGTHS)) for each in encoder.columns
                ]
            case Tokens():
                lists = _as_lists(probes.labels(encoder.name, encoder.vocabulary, LENGTHS.sum()))
                columns.append(lists.list.join(" ") if encoder.pattern else lists)
            case Images():
                arrays[encoder.name] = probes.images(encoder)
            case Arrays():
                arrays[encoder.name] = probes.arrays(encoder)
    return Rows(Table(pl.DataFrame(columns), "made-up rows", line_numbers(range(len(LENGTHS)))), arrays)


class _Probes:
    def __init__(self, model: Model) -> None:
        self.network = model.network
        self.random = np.random.default_rng(0)

    def values(self, name: str, shape: Sequence[int]) -> Array:
        """Spread like that input of the network in training, if it is standardised. `shape` has the batch."""
        values = self.random.standard_normal(shape)
        for node in self.network.graph:
            if isinstance(node.layer, Standardize) and node.sources == (name,):
                weights = self.network.weights(node.name)
                pixels = [1] * (len(shape) - 2) * (len(shape) > 3)
                mean, inv_std = (weights[key].numpy().reshape(-1, *pixels) for key in ("mean", "inv_std"))
                values = mean + values / np.where(inv_std > 0, inv_std, 1)
                return np.where(self.random.random(shape) < MISSING_SHARE, np.nan, values)
        return values

    def numbers(self, name: str, columns: Sequence[NumberColumn], count: int) -> Iterator[pl.Series]:
        *starts, width = np.cumsum([0, *(column.width for column in columns)])
        features = self.values(name, (count, width))
        for column, start in zip(columns, starts, strict=True):
            values = pl.Series(column.name, features[:, start] + column.origin, nan_to_null=True)
            yield (
                (values * MICROSECONDS_PER_DAY).cast(pl.Int64).cast(pl.Datetime("us"))
                if column.is_date
                else values
            )

    def labels(self, name: str, known: Sequence[str | None], count: int) -> pl.Series:
        """The last known one and an unknown one are always among them."""
        choices = pl.Series(name, [*known, UNSEEN], pl.String)
        return pl.concat(
            [choices.tail(2), choices.gather(self.random.integers(len(choices), size=count))]
        ).head(count)

    def images(self, encoder: Images) -> Array:
        values = self.values(encoder.name, (len(LENGTHS), *encoder.shape))
        if scale := encoder.scale:  # the encoder refuses pixels that do not span the range of training
            values = values.clip(scale.low, scale.high)
            values.flat[:2] = scale.low, scale.high
        if encoder.eight_bit:
            return np.nan_to_num(values).clip(0, 255).astype(np.uint8)
        return values.astype(np.float32)

    def arrays(self, encoder: Arrays) -> Field:
        is_ragged = None in encoder.shape
        shape = (LENGTHS.sum() if is_ragged else len(LENGTHS), *filter(None, encoder.shape))
        values = self.values(encoder.name, shape).astype(np.float32)
        return Ragged(values, LENGTHS) if is_ragged else values


def _as_lists(steps: pl.Series) -> pl.Series:
    lists = [steps.slice(end - length, length) for end, length in zip(LENGTHS.cumsum(), LENGTHS, strict=True)]
    return pl.Series(steps.name, lists, pl.List(steps.dtype))
