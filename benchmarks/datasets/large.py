"""Generated Parquet folders of any size."""

from pathlib import Path

import numpy as np
import polars as pl

NUMBERS = 18
PART_ROWS = 1_000_000
DAYS, DAYS_PER_PART, STORES = 1000, 25, 30
BYTES_PER_ROW = 8 * (NUMBERS + 3)


def write_parts(folder: Path, rows: int) -> Path:
    """Write 18 numbers, two categories, and a class that depends on them."""
    folder.mkdir()
    slopes = np.random.default_rng(0).normal(size=NUMBERS)
    for number, start in enumerate(range(0, rows, PART_ROWS)):
        random, count = np.random.default_rng([1, number]), min(PART_ROWS, rows - start)
        x, shop = random.normal(size=(count, NUMBERS)), random.integers(0, 200, count)
        score = x @ slopes + 3 * x[:, 0] * x[:, 1] + shop % 3 + random.logistic(size=count)
        pl.from_numpy(x, [f"x{column}" for column in range(NUMBERS)]).with_columns(
            shop="shop " + pl.Series(shop).cast(pl.String),
            channel=pl.Series(["web", "phone", "store"]).gather(random.integers(0, 3, count)),
            bought=pl.Series(score > 1),
        ).write_parquet(folder / f"part-{number}.parquet")
    return folder


def write_sales(folder: Path, series: int) -> Path:
    """Write the daily sales of items in stores, with a weekly cycle and a price, in the order of their days."""
    folder.mkdir()
    random = np.random.default_rng(0)
    levels = random.lognormal(3, 1, series)
    for first in range(0, DAYS, DAYS_PER_PART):
        day, own = np.divmod(np.arange(first * series, (first + DAYS_PER_PART) * series), series)
        price = random.normal(5, 0.5, len(day)).round(2)
        means = levels[own] * (1 + 0.3 * np.sin(2 * np.pi * (day + own % STORES) / 7)) * 5 / price
        columns = {
            "day": np.datetime64("2022-01-01") + day,
            "store": own % STORES,
            "item": own // STORES,
            "price": price,
            "units": random.poisson(means),
        }
        pl.DataFrame(columns).write_parquet(folder / f"from-day-{first:04}.parquet")
    return folder
