"""The hourly series of M4, 48 steps ahead: stackfit given only its columns and the horizon, beside NHITS
with the same history. Both forecasts are scored here, by the competition's formulas, and times
cover training and forecasting. Then the peak memory of 50 steps, with that history and ten times it.
"""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import process
from benchmarks.contenders import overrides, script_of_peers, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

HORIZON, SEASON, HISTORY = 48, 24, 336


def run(settings: Settings, folder: Path) -> Results:
    remedy = "examples/m4_hourly.yaml says where it comes from"
    train, test = (
        require(settings.data / "m4-hourly" / f"{split}.csv", remedy) for split in ("train", "test")
    )
    given = {"data.train": train, "data.target": "value"}
    command = stackfit("train", *overrides(given), f"data.forecast={{time:step,id:series,horizon:{HORIZON}}}")
    results = Results("test scores")
    for name, changes in {
        "stackfit": [],
        "stackfit, quantiles": ["network.layers.head.loss=quantile"],
    }.items():
        with results.attempt(name):
            model, out = folder / name, folder / f"{len(changes)}.csv"
            seconds = process.run([*command, *changes, "--out", model]).seconds
            seconds += process.run(stackfit("predict", model, train, "--out", out)).seconds
            results.rows[name] = _scores(train, test, out) | {"seconds": seconds}
    with results.attempt("NHITS"):
        done = process.run(script_of_peers("nhits", train, str(HORIZON), str(HISTORY), folder / "nhits.csv"))
        results.rows["NHITS"] = _scores(train, test, folder / "nhits.csv") | {"seconds": done.seconds}
    for history in (HISTORY, 10 * HISTORY):
        with results.attempt(f"history {history}"):
            changes = overrides({"data.forecast.history": history, "train.max_steps": 50})
            done = process.run([*command, *changes, "engine=native", "--out", folder / str(history)])
            results.rows[f"history {history}"] = {"peak_rss_mib": done.peak_rss_mib}
    return results


def _scores(train: Path, test: Path, forecasts: Path) -> dict[str, float]:
    changes = pl.col("value").sort_by("step").diff(SEASON).abs().mean()
    scales = pl.read_csv(train).group_by("series").agg(scale=changes)
    both = pl.read_csv(test).join(pl.read_csv(forecasts), ["series", "step"], "left").join(scales, "series")
    actual, forecast = both["value"].to_numpy(), both["value_right"].to_numpy()
    errors = np.abs(forecast - actual)
    scores = {
        "mase": float(np.mean(errors / both["scale"].to_numpy())),
        "smape": float(np.mean(200 * errors / (np.abs(actual) + np.abs(forecast)))),
    }
    if "value_q10" in both:
        scores["coverage"] = both["value"].is_between(both["value_q10"], both["value_q90"]).mean()
    return scores
