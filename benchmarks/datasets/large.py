"""A generated Parquet folder of any size: 18 numbers, two categories, and a class that depends on them."""

from pathlib import Path

import numpy as np
import polars as pl

NUMBERS = 18
PART_ROWS = 1_000_000
BYTES_PER_ROW = 8 * (NUMBERS + 3)


def write_parts(folder: Path, rows: int) -> Path:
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
