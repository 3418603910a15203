"""The default network on a table of 30,000 rows and 10,000 classes: the time and peak memory of training one
epoch with its report, of `evaluate` on all the rows, and of `predict` to Parquet with every class's probability.
"""

from pathlib import Path

import numpy as np

from benchmarks import process
from benchmarks.contenders import overrides, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings

ROWS, CLASSES, INPUTS = 30_000, 10_000, 20
NOISE = 0.3


def run(settings: Settings, folder: Path) -> Results:
    table, model = _write_table(folder / "classes.csv"), folder / "model"
    changes = overrides({"data.train": table, "data.target": "label", "train.epochs": 1})
    commands = {
        "train": stackfit("train", *changes, "--out", model),
        "evaluate": stackfit("evaluate", model, "--data", table),
        "predict": stackfit("predict", model, table, "--out", folder / "predictions.parquet"),
    }
    results = Results(f"{ROWS:,} rows, {CLASSES:,} classes")
    for name, command in commands.items():
        with results.attempt(name):
            done = process.run(command)
            results.rows[name] = {"seconds": done.seconds, "peak_rss_mib": done.peak_rss_mib}
    return results


def _write_table(path: Path) -> Path:
    """The classes are equally common, and each is a cloud of points around a centre of its own."""
    random = np.random.default_rng(0)
    labels = random.permutation(ROWS) % CLASSES
    inputs = random.normal(size=(CLASSES, INPUTS))[labels] + NOISE * random.normal(size=(ROWS, INPUTS))
    header = ",".join([*(f"x{number}" for number in range(INPUTS)), "label"])
    formats = ["%.4f"] * INPUTS + ["c%d"]
    np.savetxt(path, np.column_stack([inputs, labels]), formats, delimiter=",", header=header, comments="")
    return path
