"""Test scores of one seed on further kinds of input and target. Each run is given its data and its task, and no
other setting. cardio's AUC is that of `reconstruction_error` against the column `anomaly`.
"""

from pathlib import Path
from typing import NamedTuple

import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

SOURCE = "docs/benchmarks.md says where it comes from"


class Case(NamedTuple):
    folder: str
    metric: str
    settings: tuple[str, ...]
    files: tuple[tuple[str, str], ...] = (("train", "train.csv"), ("test", "test.csv"))


THREE_FILES = (("train", "train.csv"), ("validation", "val.csv"), ("test", "test.csv"))

CASES = {
    "yeast": Case("yeast", "f1_micro", ("data.combine={functions:[Class*]}", "data.target=functions")),
    "goemotions": Case("goemotions", "f1_macro", ("data.target=labels",), THREE_FILES),
    "housing quantiles": Case(
        "housing", "coverage", ("data.target=median_house_value", "network.layers.head.loss=quantile")
    ),
    "pennfudan": Case("pennfudan", "iou", ("data.target=mask",)),
    "cardio": Case(
        "cardio", "auc", ("data.reconstruct=true",), (("train", "train_normal.csv"), ("test", "test.csv"))
    ),
    "esc10": Case("esc10", "accuracy", ("data.target=label", "data.ignore=fold")),
    "flowers17 pretrained": Case("flowers17", "accuracy", ("data.target=label", "network=pretrained")),
}


def run(settings: Settings, folder: Path) -> Results:
    return score_cases(CASES, settings, folder)


def score_cases(cases: dict[str, Case], settings: Settings, folder: Path) -> Results:
    results = Results("test scores")
    for name, case in cases.items():
        with results.attempt(name):
            files = {
                f"data.{split}": require(settings.data / case.folder / file, SOURCE)
                for split, file in case.files
            }
            out = folder / name
            finished = process.run(stackfit("train", *overrides(files), *case.settings, "--out", out))
            ((target, scores),) = read_metrics(out)["test"].items()
            score = (
                _anomaly_auc(out, files["data.test"]) if target == "reconstruction" else scores[case.metric]
            )
            results.rows[f"{name}: {case.metric}"] = {"score": score, "seconds": finished.seconds}
    return results


def _anomaly_auc(model: Path, test: Path) -> float:
    errors = model.with_suffix(".csv")
    process.run(stackfit("predict", model, test, "--out", errors))
    return roc_auc_score(pl.read_csv(test)["anomaly"], pl.read_csv(errors)["reconstruction_error"])
