import signal
from pathlib import Path

import optuna
import polars as pl
import pytest

from trainer.config.run import PruneConfig
from trainer.sweeps.pruning import is_behind
from trainer.sweeps.search import to_sqlite_url

SETTINGS = ("-m", "train.epochs=4", "sweep.objective=loss", "sweep.workers=2")
GRID = (*SETTINGS, "optimizer.lr=0.05,0,1e-6,0.1", "sweep.prune={after:1,warmup:0.5}")


def statuses(folder):
    return pl.read_csv(f"{folder}/trials.csv").sort("trial")["status"].to_list()


def epochs(folder):
    return [len(pl.read_csv(path)) for path in sorted(Path(folder).rglob("history.csv"))]


@pytest.mark.parametrize(
    ("curve", "others", "maximize", "expected"),
    [
        ([1, 1], [[0, 1], [0, 2], [0, 9]], True, True),
        ([1, 1], [[0, 1], [0, 2], [0, 9]], False, False),
        ([3, 1], [[0, 1], [0, 2], [0, 9]], True, False),  # its best so far counts
        ([1], [[5], [5], [5]], True, False),  # warming up
        ([1, 1], [[5, 5], [5, 5]], True, False),  # too few have finished
        ([1, 1], [[5], [5], [5]], True, False),  # none came this far
    ],
)
def test_the_median_rule(curve, others, maximize, expected):
    assert is_behind(curve, others, PruneConfig(), 8, maximize) == expected


def test_a_poor_trial_stops_early_and_is_no_failure_even_after_resuming(
    stackfit, run_file, trials_in_process, signal_at
):
    outcome = stackfit("train", run_file, *GRID, "--out", "whole")
    assert statuses("whole") == ["finished", "finished", "pruned", "finished"]
    assert epochs("whole") == [4, 4, 2, 4]
    assert outcome.says(r"1e-06 +pruned")

    for name in ("metrics.json", "last.ckpt", "best.ckpt", "pruned.txt"):
        Path("whole/trial_2", name).unlink()
    signal_at(6)
    stackfit("resume", "whole", "sweep.workers=1", status=128 + signal.SIGTERM)
    stackfit("resume", "whole")
    assert (statuses("whole")[2], epochs("whole")) == ("pruned", [4, 4, 2, 4])


def test_a_pruned_trial_is_spared_its_other_seeds(stackfit, run_file, trials_in_process):
    stackfit("train", run_file, *GRID, "sweep.seeds=2", "--out", "seeds")
    assert [path.name for path in Path("seeds/trial_2").iterdir()] == ["seed_0"]
    assert epochs("seeds") == [4, 4, 4, 4, 2, 4, 4]


def test_a_search_tells_its_study_what_was_pruned(stackfit, run_file, trials_in_process):
    space = ("optimizer.lr=tag(log,interval(1e-5,0.1))", "sweep.trials=10", "sweep.prune=true")
    stackfit("train", run_file, *SETTINGS, *space, "--out", "search")
    study = optuna.load_study(study_name="stackfit", storage=to_sqlite_url(Path("search/study.db")))
    assert "pruned" in statuses("search")
    assert [each.state.name == "PRUNED" for each in study.trials] == [
        each == "pruned" for each in statuses("search")
    ]
