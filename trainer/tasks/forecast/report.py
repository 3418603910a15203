"""The report on forecasts: typical and worst ones beside the truth, the error by step ahead, and the series."""

from collections.abc import Iterator

import numpy as np

from trainer.data.rows import Array, Indices
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.figures.formatting import format_number, shorten
from trainer.scores.metrics import average_defined
from trainer.tasks.forecast.tables import tabulate_losing_series, tabulate_totals
from trainer.tasks.result import EvaluationResult

SHOWN = 3


def draw_forecast_blocks(
    result: EvaluationResult, interval: str | None, *, squares_errors: bool = False
) -> Iterator[Block]:
    """`interval` names the levels of any band. With `squares_errors`, series are compared by `rmse` and not `mae`."""
    errors = result.detail("scaled_errors")
    with np.errstate(invalid="ignore"):  # NaN where all is missing
        by_window, by_step = average_defined(errors.T), average_defined(errors)
        naive_by_step = average_defined(result.detail("naive_errors"))
    ranked = np.argsort(-np.nan_to_num(by_window), kind="stable")
    series = result.detail("series")
    middle = len(ranked) // 2
    for title, windows in {"Typical": ranked[middle:], "Worst": ranked[:middle]}.items():
        for window in _pick_varied_windows(windows, series):
            yield _draw_forecast(title, result, window, by_window[window], interval)
    ahead = np.arange(1, len(by_step) + 1)
    yield Chart(
        "Error by step ahead",
        "At 1, the error is as large as the usual change from one season to the next.",
        Axis.over("steps ahead", ahead, whole=True),
        Axis.over("mase", by_step, naive_by_step, 0),
        [Trace("line", ahead, by_step, "model"), Trace("line", ahead, naive_by_step, "seasonal naive", 4)],
    )
    yield tabulate_totals(result)
    if len(set(series)) > 1:
        yield tabulate_losing_series(result, squares_errors=squares_errors)


def _pick_varied_windows(windows: Indices, series: Array) -> Indices:
    """Pick the first few of the windows, each from a different series if there are enough series."""
    firsts = np.sort(np.unique(series[windows], return_index=True)[1])
    return windows[firsts[:SHOWN]] if len(firsts) >= SHOWN else windows[:SHOWN]


def _draw_forecast(
    title: str, result: EvaluationResult, window: int, error: float, interval: str | None
) -> Chart:
    series, origin, recent, actual, predicted = (
        result.detail(name)[window] for name in ("series", "origin", "recent", "actual", "predicted")
    )
    before, ahead = np.arange(1 - len(recent), 1), np.arange(1, len(actual) + 1)
    traces = [
        Trace("line", before, recent, "history", 4),
        Trace("line", ahead, actual, "actual", 1),
        Trace("line", ahead, predicted, "forecast"),
    ]
    if interval is not None:
        low, high = result.detail("low")[window], result.detail("high")[window]
        traces.insert(1, Trace("band", np.r_[ahead, ahead[::-1]], np.r_[low, high[::-1]], interval))
    start = f"{origin:.15g}" if isinstance(origin, float) else str(origin.astype("M8[m]")).replace("T", " ")
    score = f", with a mase of {format_number(error)}" if np.isfinite(error) else ""
    return Chart(
        f"{title}: {shorten(series, 40)}" if series else f"{title} forecast",
        f"From {start.removesuffix(' 00:00')}{score}.",
        Axis.over("steps ahead", before[np.isfinite(recent)], ahead, whole=True),
        Axis.over(result.evaluator.name, *(trace.y for trace in traces)),
        traces,
    )
