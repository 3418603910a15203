"""Statistics of weighted data that arrives in batches. A whole-number weight counts as that many rows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from layers.shapes import Shape, channel_axis

SAMPLED_VALUES = 4_000_000
"""The most values that a `RowSample` keeps. Beyond that, quantiles come from evenly spaced rows."""
QUARTILES_APART = 1.349
"""The distance between the quartiles of a normal distribution, in standard deviations."""


def to_channel_rows(values: Tensor, shape: Shape, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Reshape values to `(rows, channels)`, with a row for each position of each sample or step, and repeat the
    weights to match.
    """
    rows = values.movedim(1 + channel_axis(shape), -1).flatten(0, -2)
    return rows, weights.repeat_interleave(len(rows) // max(len(weights), 1))


class Moments:
    """The mean and biased variance of each column, in float64, leaving NaN out.

    Batches are merged by Chan's formula, so a large offset does not swamp a small spread.
    """

    def __init__(self) -> None:
        self.count = self.mean = self._squares = torch.zeros((), dtype=torch.float64)

    def add(self, rows: Tensor, weights: Tensor | None = None) -> None:
        rows = rows.double()
        weights = rows.new_ones(len(rows)) if weights is None else weights.double()
        weights = weights.view(-1, *[1] * (rows.ndim - 1))
        count = (~rows.isnan() * weights).sum(0)
        mean = ((rows * weights).nansum(0) / count).nan_to_num(0.0)
        shift, share = mean - self.mean, (count / (self.count + count)).nan_to_num(0.0)
        squares = (rows - mean).square_().mul_(weights).nansum(0)
        self._squares = self._squares + squares + shift**2 * self.count * share
        self.mean = self.mean + shift * share
        self.count = self.count + count

    @property
    def variance(self) -> Tensor:
        """The biased variance of each column. A constant column gets exactly 0, with no rounding error."""
        variance = (self._squares / self.count).nan_to_num(0.0)
        return torch.where(variance.sqrt() > 1e-13 * self.mean.abs(), variance, 0.0)


class RowSample:
    """A bounded sample of `(rows, columns)` on the host, with the exact extremes of each column.

    NaN and rows without weight are left out of every statistic.
    """

    def __init__(self) -> None:
        self.lowest = torch.tensor(math.inf, dtype=torch.float64)
        self.highest = -self.lowest
        self._parts: list[tuple[Tensor, Tensor]] = []
        self._spacing = 1

    def add(self, rows: Tensor, weights: Tensor) -> None:
        rows, weights = rows[weights > 0].cpu().double(), weights[weights > 0].cpu().double()
        if len(rows):
            self.lowest = self.lowest.minimum(rows.nan_to_num(math.inf).amin(0))
            self.highest = self.highest.maximum(rows.nan_to_num(-math.inf).amax(0))
        self._parts.append((rows[:: self._spacing].clone(), weights[:: self._spacing].clone()))
        if sum(part.numel() for part, _ in self._parts) > SAMPLED_VALUES:
            rows, weights = self.rows()
            self._parts, self._spacing = [(rows[::2].clone(), weights[::2].clone())], 2 * self._spacing

    def rows(self) -> tuple[Tensor, Tensor]:
        """The sampled rows, and their weights."""
        rows = torch.cat([rows for rows, _ in self._parts])
        weights = torch.cat([weights for _, weights in self._parts])
        return rows, weights

    def quantiles(self, levels: Sequence[float]) -> Tensor:
        """Each column's quantiles at `levels`, as `(levels, columns)`. A column with no value gives NaN."""
        return _find_quantiles(*self.rows(), levels)

    def center_and_spread(self) -> tuple[Tensor, Tensor]:
        """Each column's median, and a spread that outliers do not affect. The spread is 0 only for a constant column.

        It is estimated from the quartiles, and equals the standard deviation for normal data. If most values are equal,
        it is the typical distance of the other values from that common value.
        """
        rows, weights = self.rows()
        lower, center, upper = _find_quantiles(rows, weights, [0.25, 0.5, 0.75]).nan_to_num(0.0)
        spread = (upper - lower) / QUARTILES_APART
        if (is_flat := spread == 0).any():
            distances = (rows[:, is_flat] - center[is_flat]).abs()
            spread[is_flat] = _find_quantiles(
                distances.masked_fill(distances == 0, math.nan), weights, [0.5]
            )[0]
        whole_range = (self.highest - self.lowest).clamp(min=0)  # for values too rare to be in the sample
        return center, torch.where(spread.isnan(), whole_range, spread)


def _find_quantiles(rows: Tensor, weights: Tensor, levels: Sequence[float]) -> Tensor:
    """For each level and column, the smallest value up to which that share of the weight lies."""
    if not len(rows):
        return rows.new_full((len(levels), rows.shape[1]), math.nan)
    values, order = rows.T.sort(1)  # NaN goes last
    reached = (weights[order] * ~values.isnan()).cumsum(1)
    places = torch.searchsorted(reached.contiguous(), reached[:, -1:] * rows.new_tensor(levels))
    return values.gather(1, places.clamp(max=len(rows) - 1)).T
