"""Wall time, from launch to exit, of 16 trials of the `table` workload (four learning rates by four
weight decays): `stackfit train -m` against `@hydra.main` multirun over the Lightning script,
which starts from ready tensors. Accuracy is the best trial's.
"""

from collections import defaultdict
from dataclasses import asdict
from itertools import product
from pathlib import Path

import polars as pl

from benchmarks import process
from benchmarks.contenders import overrides, script
from benchmarks.datasets.tables import adult
from benchmarks.results import Results, compare_turns, take_medians
from benchmarks.settings import Settings
from benchmarks.workloads import Workload, prepare

GRID = {"lr": "0.0003,0.001,0.003,0.01", "weight_decay": "0.0,0.001,0.01,0.1"}


def run(settings: Settings, folder: Path) -> Results:
    workload = prepare("table", adult(settings, folder), folder)
    results = Results(f"epochs per trial: {workload.job.epochs}")
    runs, sweeps = defaultdict(list), {"stackfit": _sweep_stackfit, "hydra": _sweep_hydra}
    for turn, (name, sweep) in product(range(settings.repeats), sweeps.items()):
        with results.attempt(name):
            finished, accuracy = sweep(workload, folder / f"{name}-{turn}")
            runs[name].append({"seconds": finished.seconds, "accuracy": accuracy})
    for name, own in runs.items():
        results.rows[name] = take_medians(own)
        if ours := runs.get("stackfit"):
            results.rows[name] |= compare_turns("stackfit_speedup", own, ours, "seconds")
    return results


def _sweep_stackfit(workload: Workload, out: Path) -> tuple[process.Finished, float]:
    grid = [f"optimizer.{key}={values}" for key, values in GRID.items()]
    finished = process.run([*workload.command, "sweep.objective=accuracy", *grid, "-m", "--out", out])
    return finished, pl.read_csv(out / "trials.csv")["objective"][0]


def _sweep_hydra(workload: Workload, out: Path) -> tuple[process.Finished, float]:
    fixed = {key: value for key, value in asdict(workload.job).items() if key not in GRID}
    grid = [f"{key}={values}" for key, values in GRID.items()]
    finished = process.run(script("hydra_sweep", "-m", *overrides(fixed | {"hydra.sweep.dir": out}), *grid))
    return finished, max(trial["accuracy"] for trial in finished.reports())
