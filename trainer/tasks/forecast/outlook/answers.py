"""The rows and the notes of a forecast, from the outlooks of a history's parts. A small history is one part."""

from collections.abc import Iterator, Sequence

import polars as pl

from trainer.data.answer_layout import AnswerLayout
from trainer.tasks.forecast.outlook.asked import AHEAD
from trainer.tasks.forecast.outlook.choice import (
    ANSWERED,
    ENDED,
    FATE,
    LACKING,
    LINE,
    NEW,
    Outlook,
    count_longest_silence,
)
from trainer.tasks.forecast.series.table import MOMENT, SERIES, ZONE, describe_series
from trainer.tasks.forecast.settings import ForecastConfig
from trainer.tasks.forecast.window.plan import WindowPlan

FEW_VALUES = 4
SERIES_NAMED = 3


def lay_out_answers(outlooks: Sequence[Outlook], forecast: ForecastConfig) -> AnswerLayout:
    """Lay out the predictions for the parts' windows, in order. Raises `InputError` if there are none."""
    obstacles = [each.obstacle for each in sorted(outlooks, key=lambda each: not each.lacked)]
    if all(obstacles) and obstacles[0]:
        raise obstacles[0]
    series, rows = pl.concat(each.series for each in outlooks), pl.concat(each.rows for each in outlooks)
    rows = rows.sort(LINE) if LINE in rows else rows
    answered = series[SERIES].filter(series[FATE] == ANSWERED)
    windows = rows[SERIES].replace_strict(answered, range(len(answered)), default=None, return_dtype=pl.Int64)
    places = windows * forecast.horizon + rows[AHEAD].cast(pl.Int64, strict=False) - 1
    times = outlooks[0].writer.write(rows[forecast.time], rows[MOMENT], rows[ZONE])
    return AnswerLayout(pl.DataFrame([*(rows[name] for name in forecast.ids), times]), places, len(answered))


def list_answer_notes(
    outlooks: Sequence[Outlook], forecast: ForecastConfig, plan: WindowPlan
) -> Iterator[str]:
    yield from dict.fromkeys(note for each in outlooks for note in each.notes)
    series = pl.concat(each.series for each in outlooks)
    lacked = " or ".join(dict.fromkeys(f"`{name}`" for each in outlooks for name in each.lacked))
    reasons = {
        ENDED: f"no value in the last {count_longest_silence(forecast.horizon, plan) + 1:,} steps",
        NEW: "no history",
        LACKING: f"no {lacked} at some steps to forecast",
    }
    parts = [
        f"{len(own):,} with {reason} ({_name_some(own, forecast)})"
        for fate, reason in reasons.items()
        if len(own := series.filter(series[FATE] == fate))
    ]
    if parts:
        yield f"no forecast for {(series[FATE] != ANSWERED).sum():,} series: {', and '.join(parts)}"
    if short := sum((each.answered_values < FEW_VALUES).sum() for each in outlooks):
        yield f"{short:,} series have under {FEW_VALUES} values, which is too few to trust a forecast or its interval"
    if absent := sum(each.absent_steps for each in outlooks):
        yield f"{absent:,} steps of the horizon have no row with their known columns, and so get no forecast"


def _name_some(series: pl.DataFrame, forecast: ForecastConfig) -> str:
    names = [describe_series(series, row, forecast) for row in range(min(len(series), SERIES_NAMED))]
    return "; ".join([*names, *(["…"] if len(series) > SERIES_NAMED else [])])
