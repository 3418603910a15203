"""Test scores of forecasts with other columns, with intervals, of sparse sales and by a published model. Each run is
given its columns and its horizon, and the one setting that its name says.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

SOURCE = "docs/benchmarks.md says where it comes from"
TEST_WEEKS, NOISE_COLUMNS = 12, 10
ITEMS, DAYS, HORIZON = 200, 365, 28


def run(settings: Settings, folder: Path) -> Results:
    results = Results("test scores")
    for make_cases in (_make_walmart, _make_nord_pool, _make_air_passengers):
        with results.attempt(make_cases.__name__.removeprefix("_make_")):
            for name, (train, test), options in make_cases(settings.data):
                files = {f"data.{split}": folder / f"{name} {split}.csv" for split in ("train", "test")}
                train.write_csv(files["data.train"])
                test.write_csv(files["data.test"])
                done = process.run(stackfit("train", *overrides(files), *options, "--out", folder / name))
                (scores,) = read_metrics(folder / name)["test"].values()
                shown = {
                    metric: scores[metric] for metric in ("mae", "pinball", "coverage") if metric in scores
                }
                results.rows[name] = shown | {"seconds": done.seconds}
    with results.attempt("sparse sales"):
        results.rows["sparse sales"] = _forecast_sparse_sales(folder)
    return results


Case = tuple[str, tuple[pl.DataFrame, pl.DataFrame], list[str]]
"""A run's name, its training and test rows, and its overrides."""


def _make_walmart(data: Path) -> Iterator[Case]:
    with ZipFile(require(data / "walmart/train.csv.zip", SOURCE)) as archive:
        sales = pl.read_csv(archive.read("train.csv"))
    features = pl.read_csv(
        require(data / "walmart/features.csv", SOURCE), null_values="NA", infer_schema_length=None
    )
    stores = pl.read_csv(require(data / "walmart/stores.csv", SOURCE), eol_char="\r")
    joined = sales.join(features.drop("IsHoliday"), ["Store", "Date"]).join(stores, "Store")
    is_test = pl.col("Date") >= sales["Date"].unique().sort()[-TEST_WEEKS]
    options = [
        "data.target=Weekly_Sales",
        "data.forecast={time:Date,id:[Store,Dept],horizon:4,known:[IsHoliday]}",
    ]
    for name, table in {"walmart": sales, "walmart, joined": joined}.items():
        yield name, (table.filter(~is_test), table.filter(is_test)), options


def _make_nord_pool(data: Path) -> Iterator[Case]:
    train, test = (
        pl.read_csv(require(data / f"nord-pool/{split}.csv", SOURCE)) for split in ("train", "test")
    )
    random = np.random.default_rng(0)

    def add_noise(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(
            **{f"noise_{index}": random.normal(size=len(table)) for index in range(NOISE_COLUMNS)}
        )

    forecast = "data.forecast={time:date,horizon:24,known:[grid_load_forecast,wind_power_forecast]}"
    options = ["data.target=price", forecast]
    yield "nord-pool", (train, test), options
    yield "nord-pool, with noise", (add_noise(train), add_noise(test)), options
    yield "nord-pool, quantiles", (train, test), [*options, "network.layers.head.loss=quantile"]


def _make_air_passengers(data: Path) -> Iterator[Case]:
    train, test = (
        pl.read_csv(require(data / f"air-passengers/{split}.csv", SOURCE)) for split in ("train", "test")
    )
    options = ["data.target=passengers", "data.forecast={time:month,horizon:12}", "network=pretrained"]
    yield "air-passengers, pretrained", (train, test), options


def _forecast_sparse_sales(folder: Path) -> dict[str, float]:
    """Forecast Poisson counts with a weekly cycle, and compare the total with that of their true means."""
    days = np.arange(DAYS + HORIZON)
    means = np.geomspace(0.05, 1.5, ITEMS)[:, None] * (1 + 0.3 * np.sin(days * 2 * np.pi / 7))
    items, steps = (each.ravel() for each in np.indices((ITEMS, DAYS)))
    dates = pl.Series([date(2024, 1, 1) + timedelta(day) for day in range(DAYS)])[steps]
    units = np.random.default_rng(0).poisson(means[:, :DAYS]).ravel()
    sales, model, out = folder / "sparse.csv", folder / "sparse", folder / "sparse forecast.csv"
    pl.DataFrame({"item": items, "day": dates, "units": units}).write_csv(sales)
    options = ["data.target=units", f"data.forecast={{time:day,id:item,horizon:{HORIZON}}}"]
    done = process.run(stackfit("train", *overrides({"data.train": sales}), *options, "--out", model))
    process.run(stackfit("predict", model, sales, "--out", out))
    return {
        "bias": float(pl.read_csv(out)["units"].sum() / means[:, DAYS:].sum() - 1),
        "seconds": done.seconds,
    }
