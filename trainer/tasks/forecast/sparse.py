"""Telling whether a target is sparse, as the sales of slow sellers are, so that its medians add up to too little."""

from typing import Literal

import numpy as np
import polars as pl

from trainer.data.rows import Array, Indices

MeanLossName = Literal["tweedie", "mse"]

LEAST_ZEROS = 0.1
SWITCHES = 0.5
"""A sparse target switches to or from 0 at least this often for each step of the rarer state. Long runs of zeros, such
as the nights of a solar panel, are easy to forecast and do not count.
"""
SHORTFALL = 0.9
"""The series' medians add up to too little if they make less than this share of their means."""


def choose_mean_loss(values: Array, series: Indices, training: Indices) -> MeanLossName | None:
    """Choose a loss that learns means if a target's `training` steps are sparse, or give None if they are not.

    That is `tweedie`, unless any step at all is negative, which that loss cannot take.
    """
    steps = pl.DataFrame({"series": series[training], "value": values[training]}).drop_nans()
    is_zero = (steps["value"] == 0).to_numpy()
    rarer = min(is_zero.sum(), (~is_zero).sum())
    if is_zero.sum() < LEAST_ZEROS * len(is_zero) or np.count_nonzero(np.diff(is_zero)) < SWITCHES * rarer:
        return None
    size = pl.col("value").abs()
    totals = steps.group_by("series").agg(medians=size.median() * pl.len(), amounts=size.sum())
    if totals["medians"].sum() >= SHORTFALL * float(totals["amounts"].sum()):
        return None
    return "mse" if (values < 0).any() else "tweedie"
