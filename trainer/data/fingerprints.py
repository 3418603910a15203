"""Hashes that are equal for samples with equal values. They find copies of rows, and are never stored."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from trainer.data.codes import to_enum_codes
from trainer.data.rows import PIECE_VALUES, Array, Field, Ragged, Rows, lengths_of, steps_of

MULTIPLIERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
CACHED_HASHES = 16_384
"""Hashes are computed this many at a time, so that the arithmetic stays in the processor's cache."""


def fingerprints(rows: Rows, name: str) -> Array:
    """Hash the field `name` of each sample to a uint64, whether the field is a column or an array."""
    return _hash_array(rows.arrays[name]) if name in rows.arrays else of_column(rows.column(name))


def combine_fields(fields: Iterable[Array], count: int) -> Array:
    """Combine the hashes of several fields into one hash for each of the `count` samples."""
    hashes = np.zeros(count, np.uint64)
    for field in fields:
        for piece in _slice_for_cache(count):
            own = hashes[piece]
            own += field[piece]
            own *= MULTIPLIERS[0]
            own ^= own >> 32
    return hashes


def of_column(values: pl.Series) -> Array:
    """Hash each cell of a column to a uint64."""
    if isinstance(values.dtype, pl.List):
        return _hash_sequences(Ragged(of_column(steps_of(values)), lengths_of(values)))
    if isinstance(values.dtype, pl.Enum):  # by label, since another file has other codes
        return values.dtype.categories.extend_constant(None, 1).hash().to_numpy().take(to_enum_codes(values))
    if values.dtype == pl.Float64:  # in NumPy, since a call to polars is slow for thousands of columns
        return _scramble((values.to_numpy() + 0.0).view(np.uint64))  # adding 0 turns -0 into 0
    hashes: Array = (values.cast(pl.String) if values.dtype == pl.Categorical else values).hash().to_numpy()
    return hashes


def _hash_sequences(steps: Ragged) -> Array:
    """Combine the hashes of each sequence's steps into one hash, which depends on the order of the steps."""
    positions = np.arange(len(steps.values)) - np.repeat(steps.starts, steps.lengths)
    hashes = _scramble(steps.values + positions.astype(np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
    totals: Array = sums[steps.starts + steps.lengths] - sums[steps.starts]
    return totals


def _hash_array(field: Field) -> Array:
    """Hash each sample of an array by the bits of its values."""
    if isinstance(field, Ragged):
        return _hash_sequences(Ragged(_hash_array(field.values), field.lengths))
    width = int(np.prod(field.shape[1:]))
    factors = _scramble(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    pieces = np.array_split(field, 1 + field.size // PIECE_VALUES)
    bits = (np.ascontiguousarray(piece).view(f"u{field.itemsize}").reshape(-1, width) for piece in pieces)
    # The high bits of a float are folded down first, or a product would push them all out.
    return _scramble(np.concatenate([(each ^ (each >> 4 * field.itemsize)) @ factors for each in bits]))


def _scramble(values: Array) -> Array:
    """Scramble 64-bit integers with SplitMix64's finaliser. On short columns this is much faster than polars' hash."""
    mixed = np.empty(len(values), np.uint64)
    for piece in _slice_for_cache(len(values)):
        own = values[piece] ^ (values[piece] >> np.uint64(30))
        for multiplier, shift in zip(MULTIPLIERS, (27, 31), strict=True):
            own *= multiplier
            own ^= own >> shift
        mixed[piece] = own
    return mixed


def _slice_for_cache(count: int) -> Iterator[slice]:
    """Divide `count` hashes into slices that fit in the processor's cache."""
    return (slice(start, start + CACHED_HASHES) for start in range(0, count, CACHED_HASHES))
