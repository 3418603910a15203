"""`sweep.json`: what a sweep has decided to run. How each run ended is read from that run's own folder."""

import json
from pathlib import Path
from typing import Any, Self

from layers.errors import InputError
from layers.options import Options
from trainer.config.run import PruneConfig, SweepConfig
from trainer.config.whereabouts import Whereabouts, paths_in
from trainer.storage import atomic, folders
from trainer.storage.description import describe, follow_whereabouts, parse_stored
from trainer.storage.upgrade import VERSION, upgrade
from trainer.tasks.monitor import Monitor


class Trial(Options):
    number: int
    point: dict[str, str]
    config: dict[str, Any] | None = None
    """A whole run's settings, unless they are invalid."""
    data_digest: str | None = None
    error: str | None = None
    round: int = 0
    """With pruning, a trial starts after those of earlier rounds have ended, and is compared with them alone."""


class Rivals(Options):
    """What a run is pruned by."""

    settings: PruneConfig
    objective: str
    curves: list[list[float]]
    """For each finished trial of an earlier round, the objective after every epoch."""


class SweepRecord(Options):
    format_version: int = VERSION
    run_file: str | None
    config_dir: str | None = None
    arguments: list[str]
    working_folder: str
    """With the three above, what composing further trials takes."""
    settings: SweepConfig
    objective: str
    own_directions: dict[str, bool | None] = {}
    """Whether more is better, for each of the user's own metrics."""
    search_trials: int | None
    """For a search, how many trials it is to have."""
    workers: int
    launcher: dict[str, Any] | None
    """Hydra's config for a launcher plug-in."""
    trials: list[Trial]

    def write(self, folder: Path) -> None:
        paths = [self.working_folder, *filter(None, [self.run_file, self.config_dir])]
        paths += {path for trial in self.trials if trial.config for path in paths_in(trial.config)}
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
        content = upgrade(content, path, damaged, _stored_encoding)
        return parse_stored(cls, follow_whereabouts(content, path), path)

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.objective, self.own_directions)

    @property
    def has_test_data(self) -> bool:
        return all(trial.config["data"]["test"] for trial in self.trials if trial.config)

    def runs(self, trial: Trial) -> dict[str, dict[str, Any]]:
        """The config of each of a trial's runs, by its folder within the sweep."""
        if (config := trial.config) is None:
            return {}
        runs = {}
        for seed in self.settings.seed_list(config["train"]["seed"]):
            for fold in range(self.settings.folds or 1):
                split = config["data"]["split"] | ({"fold": fold} if self.settings.folds else {})
                changes = {
                    "train": config["train"] | {"seed": seed},
                    "data": config["data"] | {"split": split},
                }
                runs[self._run_path(trial, seed, fold)] = config | changes
        return runs

    def _run_path(self, trial: Trial, seed: int, fold: int) -> str:
        parts = []
        if self.settings.seeds:
            parts.append(f"seed_{seed}")
        if self.settings.folds:
            parts.append(f"fold_{fold}")
        return f"trial_{trial.number}/{'_'.join(parts)}" if parts else f"trial_{trial.number}"


def _stored_encoding(checkpoint: Path) -> dict[str, Any] | None:
    """A damaged checkpoint of one trial must not keep the whole sweep from opening."""
    try:
        return describe(checkpoint).encoding.to_dict()
    except (InputError, OSError):
        return None


def refit_folder(sweep: Path, trial: Trial) -> Path:
    """Where a sweep with folds fits a trial once more, on all the training rows."""
    return sweep / f"{folders.REFIT}_{trial.number}"


def has_ended(run: Path) -> bool:
    return (run / folders.METRICS).exists() or (run / folders.FAILURE).exists()


def record_failure(run: Path, reason: str) -> None:
    atomic.write(run / folders.FAILURE, reason + "\n")
