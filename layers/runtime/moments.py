"""Means and variances of data that arrives in batches."""

import torch
from torch import Tensor


class Moments:
    """The mean and biased variance of each column, in float64, leaving NaN out.

    Batches are merged by Chan's formula, so a large offset does not swamp a small spread.
    """

    def __init__(self) -> None:
        self.count = self.mean = self._squares = torch.zeros((), dtype=torch.float64)

    def add(self, rows: Tensor) -> None:
        rows = rows.double()
        count = (~rows.isnan()).sum(0)
        mean = rows.nansum(0) / count.clamp(min=1)
        shift, share = mean - self.mean, count.double() / (self.count + count).clamp(min=1)
        self._squares = self._squares + (rows - mean).square_().nansum(0) + shift**2 * self.count * share
        self.mean = self.mean + shift * share
        self.count = self.count + count

    @property
    def variance(self) -> Tensor:
        """Exactly 0 for a constant column, where rounding would leave a trace."""
        variance = self._squares / self.count.clamp(min=1)
        return torch.where(variance.sqrt() > 1e-13 * self.mean.abs(), variance, 0.0)
