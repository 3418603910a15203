"""Test scores with no tuning: stackfit, given only data.train, data.test and data.target, beside
scikit-learn's HistGradientBoosting at its defaults. Scores and wall times are means over three
seeds. scikit-learn's own small tables hold out a quarter of their rows for the test.
"""

from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, script, stackfit
from benchmarks.datasets.tables import SOURCES, bundled_table, public_table
from benchmarks.results import Results
from benchmarks.settings import Settings

SEEDS = (0, 1, 2)
TARGETS_AND_METRICS = {
    "adult": ("income", "accuracy"),
    "housing": ("median_house_value", "rmse"),
    "breast_cancer": ("target", "accuracy"),
    "digits": ("target", "accuracy"),
    "wine": ("target", "accuracy"),
    "diabetes": ("target", "rmse"),
}


class Task(NamedTuple):
    train: Path
    test: Path
    target: str
    metric: str


def run(settings: Settings, folder: Path) -> Results:
    results = Results(f"mean of {len(SEEDS)} seeds")
    for table, (target, metric) in TARGETS_AND_METRICS.items():
        with results.attempt(table):
            task = Task(*_files(table, settings, folder), target, metric)
            results.rows[f"{table}: trees"] = _mean([_fit_trees(task, seed) for seed in SEEDS])
            ours = [_fit_stackfit(task, seed, folder / f"{table}-{seed}") for seed in SEEDS]
            results.rows[f"{table}: stackfit"] = _mean(ours)
    return results


def _files(table: str, settings: Settings, folder: Path) -> tuple[Path, Path]:
    if table in SOURCES:
        return public_table(table, "train", settings), public_table(table, "test", settings)
    return bundled_table(table, folder)


def _fit_stackfit(task: Task, seed: int, out: Path) -> dict[str, float]:
    given = {"data.train": task.train, "data.test": task.test, "data.target": task.target, "train.seed": seed}
    finished = process.run(stackfit("train", *overrides(given), "--out", out))
    return {task.metric: read_metrics(out)["test"][task.target][task.metric], "seconds": finished.seconds}


def _fit_trees(task: Task, seed: int) -> dict[str, float]:
    finished = process.run(script("boosted_trees", *task, str(seed)))
    [score] = finished.reports()
    return score | {"seconds": finished.seconds}


def _mean(runs: list[dict[str, float]]) -> dict[str, float]:
    return {key: mean(run[key] for run in runs) for key in runs[0]}
