"""Signs that the scores will be too good to be true."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from trainer.data.encoders.table import as_float64
from trainer.data.encoding import Encoding
from trainer.data.rows import Array, Field, Indices, Ragged, Rows, Split

ROWS_EXAMINED = 20_000
LEAST_ROWS = 30
TOLERATED_SHARE = 0.02
"""Of the errors that guessing would make, those that a column may leave and still give the target away."""
CHANCE_SHARE = 0.25
"""More repeats than this share are reported whatever their cause."""


def giveaways(rows: Rows, training: Indices, encoding: Encoding) -> Iterator[str]:
    """Columns that alone predict a target almost perfectly."""
    examined = training[:: -(-len(training) // ROWS_EXAMINED)]
    plain = [name for name, kind in encoding.types.items() if kind.type in ("number", "date", "category")]
    columns = {name: rows.column(name).gather(examined) for name in plain if name not in encoding.stepwise}
    for target in [
        name for name in encoding.target_fields if name in columns and len(examined) >= LEAST_ROWS
    ]:
        for name in [name for name in encoding.input_fields if name in columns]:
            if _unexplained(columns[name], columns[target]) <= TOLERATED_SHARE:
                yield (
                    f"`{name}` alone gives `{target}` away; if it is not known when you predict, "
                    "add it to `data.ignore`"
                )


def _ranks(values: pl.Series) -> Array:
    return as_float64(values.rank("average" if values.dtype.is_float() else "dense").fill_null(0))


def _unexplained(column: pl.Series, target: pl.Series) -> float:
    """How often the target differs between neighbours in the column's order, over how often it does at random.

    Ties are shuffled, so a table that is sorted by its target does not count.
    """
    shuffled = np.random.default_rng(0).permutation(len(target))
    wanted = _ranks(target)[shuffled]
    by_column = wanted[np.argsort(_ranks(column)[shuffled], kind="stable")]
    if target.dtype.is_float():
        found, chance = (np.abs(np.diff(each)).sum() for each in (by_column, wanted))
        least = np.ptp(wanted)
    else:
        found, chance = (np.count_nonzero(np.diff(each)) for each in (by_column, wanted))
        levels = 0 if column.dtype.is_float() or column.dtype.is_temporal() else column.n_unique()
        least = max(len(np.unique(wanted)), min(levels, int(chance) // 10)) - 1
    return float((found - least) / (chance - least)) if chance > 2 * least else 1.0


def repeated_rows(training: Split, other: Split) -> int:
    """How many samples of `other` are also training samples, in every input and target.

    Rows of few distinct values coincide by chance, and training rows then do so among themselves. A small
    number that this explains counts as none.
    """
    distinct, counts = np.unique(_hashes(training), return_counts=True)
    repeats = int(np.isin(_hashes(other), distinct).sum())
    expected = len(other) * counts[counts > 1].sum() / len(training)
    return repeats if repeats > min(expected + 3 * np.sqrt(expected), CHANCE_SHARE * len(other)) else 0


def _hashes(split: Split) -> Array:
    hashes = np.zeros(len(split), np.uint64)
    for field in (*split.samples.inputs.values(), *split.samples.targets.values()):
        hashes = _mixed(hashes + np.concatenate([_sample_hashes(piece) for piece in split.pieces(field)]))
    return hashes


def _sample_hashes(field: Field) -> Array:
    if isinstance(field, Ragged):
        positions = np.arange(len(field.values)) - np.repeat(field.starts, field.lengths)
        steps = _mixed(_sample_hashes(field.values) + positions.astype(np.uint64))
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(steps)])
        totals: Array = sums[field.starts + field.lengths] - sums[field.starts]
        return totals
    bits = (
        np.ascontiguousarray(field)
        .view(f"u{field.itemsize}")
        .reshape(len(field), np.prod(field.shape[1:], dtype=int))
    )
    return _mixed(bits @ (_mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)))


def _mixed(values: Array) -> Array:
    """SplitMix64's finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values
