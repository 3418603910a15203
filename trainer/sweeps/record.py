"""`sweep.json`: what a sweep has decided to run. How each run ended is read from that run's own folder."""

import json
from pathlib import Path
from typing import Any, Self

from layers.errors import InputError
from layers.options import Options
from trainer.config.run import PruneConfig, SweepConfig
from trainer.config.whereabouts import Whereabouts, list_stored_paths
from trainer.storage import atomic, folders
from trainer.storage.description import describe, follow_whereabouts, parse_stored
from trainer.storage.upgrade import VERSION, upgrade
from trainer.tasks.monitor import Monitor


class Trial(Options):
    """One combination of swept values. With folds or seeds, a trial is trained in several runs."""

    number: int
    point: dict[str, str]
    """The value of each swept key, as an override would spell it."""
    config: dict[str, Any] | None = None
    """The trial's complete run settings, or `None` if they are invalid and `error` says why."""
    data_digest: str | None = None
    error: str | None = None
    round: int = 0
    """The number of the group of trials (round) that this trial belongs to.

    With pruning, a trial starts after all earlier rounds have ended, and is compared only with their trials.
    """


class Rivals(Options):
    """The finished trials against which a run is compared after each epoch, to decide whether to prune it."""

    settings: PruneConfig
    objective: str
    curves: list[list[float]]
    """For each finished trial of an earlier round, the objective after every epoch."""


class SweepRecord(Options):
    """The content of `sweep.json`: a sweep's settings and trials, and all else that resuming it needs."""

    format_version: int = VERSION
    run_file: str | None
    config_dir: str | None = None
    arguments: list[str]
    working_folder: str
    """The folder in which the sweep was started, from which `run_file`, `config_dir` and `arguments` are read."""
    settings: SweepConfig
    objective: str
    own_directions: dict[str, bool | None] = {}
    """Whether more is better, for each of the user's own metrics."""
    search_trials: int | None
    """How many trials a search is to have, or `None` for a grid."""
    workers: int
    launcher: dict[str, Any] | None
    """Hydra's config for a launcher plug-in, or `None` to train in local worker processes."""
    sample: str | None = None
    """For a large table, the sentence on the sample that all scores come from."""
    trials: list[Trial]

    def write(self, folder: Path) -> None:
        paths = [self.working_folder, *filter(None, [self.run_file, self.config_dir])]
        paths += {path for trial in self.trials if trial.config for path in list_stored_paths(trial.config)}
        content = self.to_dict() | {"whereabouts": Whereabouts.of(sorted(paths), folder).to_dict()}
        atomic.write(folder / folders.SWEEP, json.dumps(content, ensure_ascii=False))

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / folders.SWEEP
        damaged = InputError(
            f"{path} is damaged", fix="use another copy; each trial's own folder still opens"
        )
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise damaged from None
        content = upgrade(content, path, damaged, _read_stored_encoding)
        return parse_stored(cls, follow_whereabouts(content, path), path)

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.objective, self.own_directions)

    @property
    def has_test_data(self) -> bool:
        return all(trial.config["data"]["test"] for trial in self.trials if trial.config)

    def list_runs(self, trial: Trial) -> dict[str, dict[str, Any]]:
        """Give the config of each of a trial's runs, one for each seed and fold, keyed by its folder in the sweep."""
        if (config := trial.config) is None:
            return {}
        runs = {}
        for seed in self.settings.list_seeds(config["train"]["seed"]):
            for fold in range(self.settings.folds or 1):
                split = config["data"]["split"] | ({"fold": fold} if self.settings.folds else {})
                changes = {
                    "train": config["train"] | {"seed": seed},
                    "data": config["data"] | {"split": split},
                }
                runs[self._name_run_folder(trial, seed, fold)] = config | changes
        return runs

    def _name_run_folder(self, trial: Trial, seed: int, fold: int) -> str:
        parts = []
        if self.settings.seeds:
            parts.append(f"seed_{seed}")
        if self.settings.folds:
            parts.append(f"fold_{fold}")
        return f"trial_{trial.number}/{'_'.join(parts)}" if parts else f"trial_{trial.number}"


def _read_stored_encoding(checkpoint: Path) -> dict[str, Any] | None:
    """Read a checkpoint's encoding, or give `None` if it is damaged, so that the rest of its sweep still opens."""
    try:
        return describe(checkpoint).encoding.to_dict()
    except (InputError, OSError):
        return None


def hold_nothing_out(data: dict[str, Any]) -> dict[str, Any]:
    """Change the `data` section of a fold, so that all the rows of the training file are training rows."""
    return data | {"validation": 0, "split": data["split"] | {"folds": None, "fold": 0}}


def refit_folder_for(sweep: Path, trial: Trial) -> Path:
    """Give the folder in which a sweep with folds trains `trial` once more, on all the training rows."""
    return sweep / f"{folders.REFIT}_{trial.number}"


def has_ended(run: Path) -> bool:
    """Whether the run in this folder has finished or failed."""
    return (run / folders.METRICS).exists() or (run / folders.FAILURE).exists()


def record_failure(run: Path, reason: str) -> None:
    atomic.write(run / folders.FAILURE, reason + "\n")
