"""Deciding the role of each column in a forecast, and fitting its encoder on the training steps alone."""

from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from layers.tasks.forecast.window.spec import FUTURE, HISTORY, PAST
from trainer.config.data import DataConfig
from trainer.data.column_types import Category
from trainer.data.rows import Indices, LearntRows, Rows, TrainingField, to_natural_key
from trainer.dataset.encoding import Encoding
from trainer.inputs.base import InputEncoder
from trainer.inputs.categories.encoder import CategoriesEncoder
from trainer.inputs.numbers.columns import NumberColumn
from trainer.inputs.numbers.encoder import NumbersEncoder
from trainer.readers.tables.cells.labels import limit_labels
from trainer.tasks.forecast.encoder import ForecastEncoder, is_intermittent
from trainer.tasks.forecast.sampler import WindowSampler
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.window.columns import NumberSteps, TargetSteps
from trainer.tasks.forecast.window.encoder import WindowEncoder
from trainer.tasks.forecast.window.plan import WindowPlan

STEP_TYPES = ("number", "date", "category")


def fit_windows(
    learnt: LearntRows, grid: Grid, ends: Indices, plan: WindowPlan, data: DataConfig
) -> Encoding:
    """Fit the encoding of a forecast. `ends` gives, for each series, the step after its last training step."""
    forecast = grid.forecast
    training = np.flatnonzero(np.arange(len(grid.series)) < ends[grid.series])
    roles = {
        name: f"it is `data.forecast.{role}`" for role in ("id", "time") if (name := getattr(forecast, role))
    }
    left_out = learnt.left_out | dict.fromkeys(data.ignore, "it is under `data.ignore`") | roles
    past, static = [], []
    for name in sorted(learnt.types.keys() - {*left_out, *data.target}, key=to_natural_key):
        field = TrainingField(name, learnt.types[name].type, grid.rows, training)
        if field.type not in STEP_TYPES or field.is_list:
            if name in forecast.known:
                problem, fix = f"`{name}` is of type {field.type}", "give a number, a date or a category"
                raise InputError(problem, fix=fix, key=("data", "forecast", "known"))
            left_out[name] = "a forecast reads only numbers, dates and categories"
        elif field.column.n_unique() == 1:
            left_out[name] = "it never changes in the training rows"
        elif name not in forecast.known and _is_static(field.column, grid.series[training]):
            static.append(replace(field, rows=fill_forward(grid, [name])))
        else:
            past.append(field)

    def fit_window(name: str, steps: int, fields: list[TrainingField]) -> WindowEncoder:
        return WindowEncoder.fit(fields, data).clone(name=name, steps=steps)

    future = fit_window(FUTURE, forecast.horizon, [field for field in past if field.name in forecast.known])
    if cycles := plan.axis.frequency.find_cycles(int((ends - grid.starts).max())):
        calendar = NumberColumn(
            name=forecast.time, is_date=True, origin=0, cycles=cycles, flags_missing=False
        )
        calendar_steps = NumberSteps(number=calendar, is_calendar=True, is_local=bool(plan.axis.zones))
        future = future.clone(columns=[*future.columns, calendar_steps])
        del left_out[forecast.time]
    targets = [
        TargetSteps.fit(grid.rows.column(name)[training], grid.series[training]) for name in data.target
    ]
    history = fit_window(HISTORY, plan.history, []).clone(columns=targets)
    inputs: list[InputEncoder] = [
        each for each in (history, fit_window(PAST, plan.history, past), future) if each.columns
    ]
    for kind in (NumbersEncoder, CategoriesEncoder):
        if own := [field for field in static if kind.recognises(field)]:
            inputs.append(kind.fit(own, data))
    return Encoding(
        types={
            name: limit_labels(kind, grid.rows.column(name)[training]) if isinstance(kind, Category) else kind
            for name, kind in learnt.types.items()
            if name not in left_out or name in roles
        },
        stepwise=[],
        inputs=inputs,
        aligned={},
        targets=[
            ForecastEncoder(
                name=name,
                horizon=forecast.horizon,
                position=index,
                targets=len(data.target),
                is_intermittent=is_intermittent(grid.rows.column(name)[training]),
            )
            for index, name in enumerate(data.target)
        ],
        sampler=WindowSampler.name,
        sampling=plan.to_dict(),
        left_out=left_out,
        evidence={name: text for name, text in learnt.evidence.items() if name not in left_out},
    )


def _is_static(values: pl.Series, series: Indices) -> bool:
    """Whether a column is constant within each series, and differs between series."""
    frame = pl.DataFrame({"series": series, "value": values}).drop_nulls().unique()
    return frame["series"].is_unique().all() and frame["value"].n_unique() > 1


def fill_forward(grid: Grid, columns: list[str]) -> Rows:
    """The grid's rows, with each blank in `columns` filled by the latest earlier value in its series."""
    table = grid.rows.table
    frame = table.frame.with_columns(
        pl.nth(table.frame.get_column_index(name)).forward_fill().over(pl.Series(grid.series))
        for name in columns
    )
    return Rows(replace(table, frame=frame))


def require_same_windows(encoding: Encoding, data: DataConfig) -> None:
    """Reject a horizon, history or targets that differ from those of the checkpoint's `encoding`."""
    horizon, history = encoding.targets[0].signature().shape[0], encoding.sampling["history"]
    forecast = forecast_config(data)
    is_same = forecast.horizon == horizon and forecast.history in (None, history)
    if not is_same or data.target != encoding.target_fields:
        raise InputError(
            f"the checkpoint forecasts {horizon} steps of {listing(encoding.target_fields)} from {history}",
            fix="use the same, or train without `train.init_from`",
            key=("train", "init_from"),
        )
