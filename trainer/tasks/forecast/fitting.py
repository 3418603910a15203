"""Deciding the role of each column in a forecast, and fitting its encoder on the training steps alone."""

from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from layers.kinds.pretrained.card import ModelCard
from layers.tasks.forecast.published.card import find_family
from layers.tasks.forecast.window.spec import FUTURE, HISTORY, PAST
from trainer.config.data import DataConfig
from trainer.data.column_types import Category
from trainer.data.rows import Indices, LearntRows, Rows, TrainingField, as_float64, to_natural_key
from trainer.dataset.encoding import Encoding
from trainer.inputs.base import InputEncoder
from trainer.inputs.categories.encoder import CategoriesEncoder
from trainer.inputs.numbers.columns import NumberColumn
from trainer.inputs.numbers.encoder import NumbersEncoder
from trainer.readers.tables.cells.labels import limit_labels
from trainer.tasks.forecast.encoder import ForecastEncoder
from trainer.tasks.forecast.sampler import WindowSampler
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.series.table import tidy_ids
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.sparse import choose_mean_loss
from trainer.tasks.forecast.window.columns import CategorySteps, NumberSteps, TargetSteps
from trainer.tasks.forecast.window.encoder import WindowEncoder
from trainer.tasks.forecast.window.plan import WindowPlan

STEP_TYPES = ("number", "date", "category")


def fit_windows(
    learnt: LearntRows, grid: Grid, ends: Indices, plan: WindowPlan, data: DataConfig, card: ModelCard | None
) -> Encoding:
    """Fit the encoding of a forecast. `ends` gives, for each series, the step after its last training step.

    `card` describes the published model that will read the windows, if any. It gets only the columns that it takes.
    """
    forecast = grid.forecast
    training = np.flatnonzero(np.arange(len(grid.series)) < ends[grid.series])
    roles = dict.fromkeys(forecast.ids, "it is `data.forecast.id`") | {
        forecast.time: "it is `data.forecast.time`"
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
        elif card is not None and not find_family(card).reads_columns:
            left_out[name] = f"`{card.source.model}` reads no other columns"
        elif card is not None and name not in forecast.known:
            left_out[name] = "a published model reads only the columns under `data.forecast.known`"
        elif name not in forecast.known and _is_static(field.column, grid.series[training]):
            static.append(replace(field, rows=fill_forward(grid, [name])))
        else:
            past.append(field)
    for name in _list_shared_ids(grid) if card is None else ():
        static.append(TrainingField(name, "category", fill_forward(grid, [name]), training))
        del left_out[name]

    def fit_window(name: str, steps: int, fields: list[TrainingField]) -> WindowEncoder:
        encoder = WindowEncoder.fit(fields, data).clone(name=name, steps=steps)
        return encoder if card is None else encoder.clone(columns=list(map(_drop_flag, encoder.columns)))

    known = [field for field in past if field.name in forecast.known]
    future = fit_window(FUTURE, forecast.horizon, known)
    if card is None and (cycles := plan.axis.frequency.find_cycles(int((ends - grid.starts).max()))):
        calendar = NumberColumn(
            name=forecast.time, is_date=True, origin=0, cycles=cycles, flags_missing=False
        )
        calendar_steps = NumberSteps(number=calendar, is_calendar=True, is_local=bool(plan.axis.zones))
        future = future.clone(columns=[*future.columns, calendar_steps])
        del left_out[forecast.time]
    targets = [
        TargetSteps.fit(grid.rows.column(name)[training], grid.series[training]) for name in data.target
    ]
    history = fit_window(HISTORY, plan.history, []).clone(columns=targets, card=card)
    others = fit_window(PAST, plan.history, past).clone(known=[field.name for field in known])
    inputs: list[InputEncoder] = [each for each in (history, others, future) if each.columns]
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
                mean_loss=choose_mean_loss(as_float64(grid.rows.column(name)), grid.series, training),
            )
            for index, name in enumerate(data.target)
        ],
        sampler=WindowSampler.name,
        sampling=plan.to_dict(),
        left_out=left_out,
        evidence={name: text for name, text in learnt.evidence.items() if name not in left_out},
    )


def _list_shared_ids(grid: Grid) -> list[str]:
    """List the id columns whose values several series share, as the items of one store do. They describe a series."""
    counts = {ids.name: tidy_ids(ids).n_unique() for ids in grid.ids}
    return [name for name, count in counts.items() if 1 < count <= len(grid.starts) / 2]


def _drop_flag(column: NumberSteps | CategorySteps) -> NumberSteps | CategorySteps:
    """Leave out the feature that marks a column's blanks, since a published model takes blanks as they are."""
    return (
        column.clone(number=column.number.clone(flags_missing=False))
        if isinstance(column, NumberSteps)
        else column
    )


def _is_static(values: pl.Series, series: Indices) -> bool:
    """Whether a column is constant within each series, and differs between series."""
    frame = pl.DataFrame({"series": series, "value": values}).drop_nulls().unique()
    return frame["series"].is_unique().all() and frame["value"].n_unique() > 1


def fill_forward(grid: Grid, columns: list[str]) -> Rows:
    """The grid's rows, with each blank in `columns` filled by the latest earlier value in its series.

    Any of them that is an id gets one spelling.
    """
    table = grid.rows.table
    frame = table.frame.with_columns(
        pl.nth(table.frame.get_column_index(name)).forward_fill().over(pl.Series(grid.series))
        for name in columns
    )
    tidied = [tidy_ids(frame[name]) for name in columns if name in grid.forecast.ids]
    return Rows(replace(table, frame=frame.with_columns(tidied)))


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
