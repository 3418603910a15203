"""Test errors on the seven tables, over CatBoost's at its defaults: of a single run, with `sweep.folds=5`, with
`sweep=tables`, and of AutoGluon's `best_quality` given as long as `sweep=tables` took on that table. Each is the
mean over as many seeds as --repeats says, but AutoGluon runs once. The last rows are geometric means, with total times.
"""

from pathlib import Path
from statistics import geometric_mean

from benchmarks import process
from benchmarks.contenders import script
from benchmarks.results import Results
from benchmarks.settings import ROOT, Settings, require
from benchmarks.suites.accuracy import SEVEN_TABLES, Task, average, find_task, fit_catboost, fit_stackfit

WAYS = {"single run": [], "folds": ["-m", "sweep.folds=5"], "sweep=tables": ["-m", "sweep=tables"]}


def run(settings: Settings, folder: Path) -> Results:
    results, seeds = Results(f"mean of {settings.repeats} seeds"), range(settings.repeats)
    for table in SEVEN_TABLES:
        with results.attempt(table):
            task = find_task(settings, table)
            found = {"CatBoost": average([fit_catboost(task, seed) for seed in seeds])}
            for way, options in WAYS.items():
                runs = [
                    fit_stackfit(task, seed, folder / table / f"{way} {seed}", *options) for seed in seeds
                ]
                found[way] = average(runs)
            with results.attempt(f"{table}: AutoGluon"):
                found["AutoGluon"] = _fit_autogluon(
                    task, found["sweep=tables"][1], folder / table / "autogluon"
                )
            for way, (score, seconds) in found.items():
                ratio = score / found["CatBoost"][0]
                results.rows[f"{table}: {way}"] = {"score": score, "score_ratio": ratio, "seconds": seconds}
    for way in ("CatBoost", *WAYS, "AutoGluon"):
        if all(rows := [results.rows.get(f"{table}: {way}", {}) for table in SEVEN_TABLES]):
            results.rows[f"seven tables: {way}"] = {
                "score_ratio": geometric_mean(row["score_ratio"] for row in rows),
                "seconds": sum(row["seconds"] for row in rows),
            }
    return results


def _fit_autogluon(task: Task, seconds: float, out: Path) -> tuple[float, float]:
    remedy = "create that environment and install benchmarks/autogluon-requirements.txt into it"
    python = require(ROOT / ".venv-autogluon/bin/python", remedy)
    finished = process.run(script("autogluon_fit", *task, str(seconds), out, python=python))
    [scores] = finished.reports()
    return scores[task.metric], finished.seconds
