"""Test scores with no tuning: stackfit, given only its data and its target, beside CatBoost at its
defaults. Scores and wall times are means over three seeds, and times are for the whole command.
The last row is the geometric mean of the error ratios of the seven tables, with their total times.
"""

from pathlib import Path
from statistics import geometric_mean, mean
from typing import NamedTuple

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, script_of_peers, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

SEEDS = (0, 1, 2)
SEVEN_TABLES = {
    "tables/credit_g": ("class", "log_loss"),
    "tables/coil2000": ("Purchase", "log_loss"),
    "tables/page_blocks": ("Class", "log_loss"),
    "tables/satimage": ("class", "log_loss"),
    "tables/diamonds": ("price", "rmse"),
    "tables/airfoil": ("sound_db", "rmse"),
    "tables/ames": ("Sale_Price", "rmse"),
}
TARGETS_AND_METRICS = SEVEN_TABLES | {
    "adult": ("income", "accuracy"),
    "housing": ("median_house_value", "rmse"),
}


class Task(NamedTuple):
    train: Path
    test: Path
    target: str
    metric: str


def run(settings: Settings, folder: Path) -> Results:
    results = Results(f"mean of {len(SEEDS)} seeds")
    for table, (_, metric) in TARGETS_AND_METRICS.items():
        with results.attempt(table):
            task = find_task(settings, table)
            score, seconds = average([fit_stackfit(task, seed, folder / f"{table}-{seed}") for seed in SEEDS])
            row = results.rows[f"{table}: {metric}"] = {"score": score, "seconds": seconds}
            row["peer_score"], row["peer_seconds"] = average([fit_catboost(task, seed) for seed in SEEDS])
            row["score_ratio"] = score / row["peer_score"]
    rows = [results.rows.get(f"{table}: {metric}", {}) for table, (_, metric) in SEVEN_TABLES.items()]
    if all("score_ratio" in row for row in rows):
        totals = {key: sum(row[key] for row in rows) for key in ("seconds", "peer_seconds")}
        results.rows["seven tables"] = totals | {
            "score_ratio": geometric_mean(row["score_ratio"] for row in rows)
        }
    return results


def find_task(settings: Settings, table: str) -> Task:
    remedy = "docs/benchmarks.md says where it comes from"
    train, test = (require(settings.data / table / f"{split}.csv", remedy) for split in ("train", "test"))
    return Task(train, test, *TARGETS_AND_METRICS[table])


def fit_stackfit(task: Task, seed: int, out: Path, *options: str) -> tuple[float, float]:
    given = {"data.train": task.train, "data.test": task.test, "data.target": task.target, "train.seed": seed}
    finished = process.run(stackfit("train", *overrides(given), *options, "--out", out))
    return read_metrics(out)["test"][task.target][task.metric], finished.seconds


def fit_catboost(task: Task, seed: int) -> tuple[float, float]:
    finished = process.run(script_of_peers("catboost_fit", *task, str(seed)))
    [scores] = finished.reports()
    return scores[task.metric], finished.seconds


def average(runs: list[tuple[float, float]]) -> tuple[float, float]:
    scores, seconds = zip(*runs, strict=True)
    return mean(scores), mean(seconds)
