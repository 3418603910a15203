"""Hashes that are equal for samples with equal values."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from trainer.data.codes import enum_codes
from trainer.data.rows import PIECE_VALUES, Array, Field, Ragged, Rows, lengths_of, steps_of

MULTIPLIERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
CACHED_HASHES = 16_384
"""Arithmetic on this many at a time stays in the processor's cache."""


def fingerprints(rows: Rows, name: str) -> Array:
    """One for each sample of a field."""
    return _of_array(rows.arrays[name]) if name in rows.arrays else of_column(rows.column(name))


def together(fields: Iterable[Array], count: int) -> Array:
    """The fingerprints of whole samples, from those of each of their fields."""
    hashes = np.zeros(count, np.uint64)
    for field in fields:
        for piece in _pieces(count):
            own = hashes[piece]
            own += field[piece]
            own *= MULTIPLIERS[0]
            own ^= own >> 32
    return hashes


def of_column(values: pl.Series) -> Array:
    if isinstance(values.dtype, pl.List):
        return _of_sequences(Ragged(of_column(steps_of(values)), lengths_of(values)))
    if isinstance(values.dtype, pl.Enum):  # by label, since another file has other codes
        return values.dtype.categories.extend_constant(None, 1).hash().to_numpy().take(enum_codes(values))
    if values.dtype == pl.Float64:  # in NumPy, since a call to polars is slow for thousands of columns
        return _mixed((values.to_numpy() + 0.0).view(np.uint64))  # adding 0 turns -0 into 0
    hashes: Array = (values.cast(pl.String) if values.dtype == pl.Categorical else values).hash().to_numpy()
    return hashes


def _of_sequences(steps: Ragged) -> Array:
    positions = np.arange(len(steps.values)) - np.repeat(steps.starts, steps.lengths)
    sums = np.concatenate(
        [np.zeros(1, np.uint64), np.cumsum(_mixed(steps.values + positions.astype(np.uint64)))]
    )
    totals: Array = sums[steps.starts + steps.lengths] - sums[steps.starts]
    return totals


def _of_array(field: Field) -> Array:
    if isinstance(field, Ragged):
        return _of_sequences(Ragged(_of_array(field.values), field.lengths))
    width = int(np.prod(field.shape[1:]))
    factors = _mixed(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    pieces = np.array_split(field, 1 + field.size // PIECE_VALUES)
    bits = (np.ascontiguousarray(piece).view(f"u{field.itemsize}").reshape(-1, width) for piece in pieces)
    # The high bits of a float are folded down first, or a product would push them all out.
    return _mixed(np.concatenate([(each ^ (each >> 4 * field.itemsize)) @ factors for each in bits]))


def _mixed(values: Array) -> Array:
    """SplitMix64's finaliser."""
    mixed = np.empty(len(values), np.uint64)
    for piece in _pieces(len(values)):
        own = values[piece] ^ (values[piece] >> np.uint64(30))
        for multiplier, shift in zip(MULTIPLIERS, (27, 31), strict=True):
            own *= multiplier
            own ^= own >> shift
        mixed[piece] = own
    return mixed


def _pieces(count: int) -> Iterator[slice]:
    return (slice(start, start + CACHED_HASHES) for start in range(0, count, CACHED_HASHES))
