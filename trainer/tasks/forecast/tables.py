"""The tables in the report on forecasts: how they add up, and which series the baseline forecasts better."""

import numpy as np
import polars as pl

from trainer.figures.blocks import TextTable
from trainer.figures.formatting import format_number, shorten
from trainer.tasks.result import EvaluationResult

SERIES_SHOWN = 10


def tabulate_totals(result: EvaluationResult) -> TextTable:
    actual = result.detail("actual")
    is_filled = ~np.isnan(actual)
    total, size = actual[is_filled].sum(), np.abs(actual[is_filled]).sum()
    rows = [("actual", format_number(total), "")]
    for name, detail in {"model": "predicted", "seasonal naive": "naive"}.items():
        own = np.nansum(result.detail(detail)[is_filled])
        rows.append((name, format_number(own), f"{(own - total) / size:+.1%}" if size else ""))
    caption = "The sum over all scored steps. A negative bias means that the forecasts add up to too little."
    return TextTable("Bias of the total", caption, ("", "total", "bias"), rows)


def tabulate_losing_series(result: EvaluationResult, *, squares_errors: bool) -> TextTable:
    """List the series whose error most exceeds that of seasonal naive."""
    metric, power = ("rmse", 2) if squares_errors else ("mae", 1)
    actual = result.detail("actual")
    sums = {
        name: np.nansum(np.abs(result.detail(name) - actual) ** power, 1) for name in ("predicted", "naive")
    }
    windows = pl.DataFrame(
        {"series": list(result.detail("series")), "steps": (~np.isnan(actual)).sum(1), **sums}
    )
    series = windows.group_by("series").sum().with_columns((pl.col(*sums) / pl.col("steps")) ** (1 / power))
    excess = pl.col("predicted") - pl.col("naive")
    losing = series.filter(excess > 0).sort(-excess, "series")
    rows = [
        (shorten(name, 40), f"{steps:,}", format_number(own), format_number(naive))
        for name, steps, own, naive in losing.head(SERIES_SHOWN).iter_rows()
    ]
    caption = f"Seasonal naive has the lower {metric} on {len(losing):,} of the {len(series):,} series."
    if rows:
        caption += " These lose by the most. Over a few steps, some lose by chance."
    return TextTable(
        "Series that lose to the baseline", caption, ("series", "steps", metric, "baseline"), rows
    )
