"""Explanations, drift, suspects and thresholds on real tables: the seconds to explain 1,000 rows of telco; the
false alarms on 100 random halves of adult's test file, and the columns named after one was changed; how many of
satimage's first suspects are among 5% of flipped labels; and the test recall of `threshold: {recall: 0.8}` with folds.
"""

import re
from pathlib import Path

import numpy as np
import polars as pl

import stackfit as api
from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

SOURCE = "docs/benchmarks.md says where it comes from"
FOLDS = ["-m", "sweep.folds=5"]
HALVES, FLIPPED_SHARE = 100, 0.05


def run(settings: Settings, folder: Path) -> Results:
    results = Results()
    for measure in (_explain_telco, _watch_adult, _find_flipped, _reach_recall):
        with results.attempt(measure.__name__):
            results.rows |= measure(settings.data, folder)
    return results


def _train(out: Path, train: Path, target: str, *options: str) -> Path:
    process.run(
        stackfit("train", *overrides({"data.train": train, "data.target": target}), *options, "--out", out)
    )
    return out


def _explain_telco(data: Path, folder: Path) -> dict[str, dict[str, float]]:
    table, rows = require(data / "telco/telco.csv", SOURCE), {}
    for name, options in {"a single run": [], "five folds": FOLDS}.items():
        model = _train(folder / name, table, "Churn", *options)
        done = process.run(stackfit("explain", model, table, "--rows", "1000", "--out", model / "why.csv"))
        rows[f"explain telco, {name}"] = {"seconds": done.seconds}
    return rows


def _watch_adult(data: Path, folder: Path) -> dict[str, dict[str, float]]:
    model = api.load(_train(folder / "adult", require(data / "adult/train.csv", SOURCE), "income"))
    text = (data / "adult/test.csv").read_text().replace(", ", ",")
    test = pl.read_csv(text.encode()).drop("income")
    halves = [test.sample(fraction=0.5, seed=seed) for seed in range(HALVES)]
    found = map(model.drift, halves)
    alarms = sum(bool(each["shifted"]) or each["predictions"]["income"]["shifted"] for each in found)
    changes = []
    for column in test:
        cells = pl.col(column.name)
        changed = cells + cells.std() / 2 if column.dtype.is_numeric() else cells + " again"
        changes += [changed, pl.lit(None, column.dtype).alias(column.name)]
    misses = sum(
        model.drift(halves[0].with_columns(each))["shifted"] != [each.meta.output_name()] for each in changes
    )
    return {
        "drift, unchanged halves": {"runs": HALVES, "wrong": alarms},
        "drift, one column changed": {"runs": len(changes), "wrong": misses},
    }


def _find_flipped(data: Path, folder: Path) -> dict[str, dict[str, float]]:
    table, random = pl.read_csv(require(data / "tables/satimage/train.csv", SOURCE)), np.random.default_rng(0)
    labels, codes = np.unique(table["class"].to_numpy(), return_inverse=True)
    flipped = random.choice(len(table), round(FLIPPED_SHARE * len(table)), replace=False)
    codes[flipped] = (codes[flipped] + random.integers(1, len(labels), len(flipped))) % len(labels)
    table.with_columns(pl.Series("class", labels[codes].tolist())).write_csv(folder / "flipped.csv")
    suspects = pl.read_csv(
        _train(folder / "flipped", folder / "flipped.csv", "class", *FOLDS) / "suspects.csv"
    )
    return {
        "first suspects that were flipped": {
            "accuracy": np.isin(suspects["row"][: len(flipped)] - 1, flipped).mean()
        }
    }


def _reach_recall(data: Path, folder: Path) -> dict[str, dict[str, float]]:
    telco = pl.read_csv(require(data / "telco/telco.csv", SOURCE), infer_schema=False).sample(
        fraction=1, shuffle=True, seed=0
    )
    (folder / "telco").mkdir()
    telco[len(telco) // 5 :].write_csv(folder / "telco/train.csv")
    telco[: len(telco) // 5].write_csv(folder / "telco/test.csv")
    rows = {}
    for files, target in {
        folder / "telco": "Churn",
        require(data / "tables/coil2000", SOURCE): "Purchase",
    }.items():
        given = overrides({"data.test": files / "test.csv", "network.layers.head.threshold": {"recall": 0.8}})
        (sentence,) = read_metrics(_train(folder / target, files / "train.csv", target, *FOLDS, *given))[
            "tuning"
        ]
        (figures,) = re.findall(r"expect (\S+) to (\S+) .* it is (\S+)", sentence)
        rows[f"test recall, {files.name}"] = dict(
            zip(("low", "high", "score"), map(float, figures), strict=True)
        )
    return rows
