import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from trainer.config.composition import compose
from trainer.job.preparation import prepare

HORIZON = 7


def shops(days=120, names=("a", "b", "c"), seed=0):
    """Daily sales with a weekly cycle, and a column in every role. Each shop is ten times the size of the last."""
    random, day, frames = np.random.default_rng(seed), np.arange(days), []
    for index, name in enumerate(names):
        offer = random.random(days) < 0.3
        units = 10.0**index * (20 + 5 * np.sin(day * 2 * np.pi / 7) + 6 * offer + random.normal(0, 0.3, days))
        columns = {
            "shop": name,
            "date": [date(2024, 1, 1) + timedelta(int(each)) for each in day],
            "offer": np.where(offer, "on", "off"),
            "price": random.normal(5, 1, days).round(2),
            "visitors": random.normal(100, 10, days).round(),
            "area": 50.0 * (index + 1),
            "town": "xyz"[index % 3],
            "units": units.round(3),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


@pytest.fixture(scope="session")
def sales():
    return shops


@pytest.fixture(scope="session")
def settings():
    """Overrides for `shops`, with a small network."""
    return [
        f"data.forecast={{time:date,id:shop,horizon:{HORIZON},known:[offer,price],history:14}}",
        "network.layers=[flatten,{type:dense,name:hidden,units:32},relu,head]",
        "train.epochs=6",
        "train.accelerator=cpu",
    ]


@pytest.fixture
def series_job(put):
    """Prepare a forecast of `y` from the columns given."""

    def make(columns, *overrides, **forecast):
        put("series.csv", pl.DataFrame(columns))
        run = {
            "data": {"train": "series.csv", "target": "y", "forecast": {"time": "t", "horizon": 3} | forecast}
        }
        return prepare(compose(put("series.yaml", json.dumps(run)), overrides))

    return make
