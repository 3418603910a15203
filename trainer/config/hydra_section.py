"""The `hydra` section. Each setting that a user gives is honoured, describes what happens anyway, or is refused."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from layers.errors import Key, Mistake
from trainer.config.places import Places

DEFAULT_SEARCH_TRIALS = 20
SECTIONS = ("job", "run", "sweep", "sweeper")
"""The subsections of `hydra` whose keys are checked one by one. Any other key of `hydra` is checked as a whole."""
COMPUTED = ("overrides", "runtime", "job.config_name", "job.name", "job.override_dirname")
"""The settings that Hydra fills in while it composes."""
AS_SWEEP_KEYS = {"params": "params", "n_trials": "trials", "n_jobs": "workers"}


def _is_plugin(launcher: Any) -> bool:
    return isinstance(launcher, dict) and not str(launcher.get("_target_")).endswith(".BasicLauncher")


def _is_tpe(sampler: Any) -> bool:
    plain = {"_target_": "optuna.samplers.TPESampler"}
    return isinstance(sampler, dict) and all(value == plain.get(key) for key, value in sampler.items())


def _logs_nothing(logging: Any) -> bool:
    return isinstance(logging, dict) and not logging.get("handlers")


ACCEPTED: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        ("run.dir", "sweep.dir", "searchpath", "sweeper.n_trials", "sweeper.n_jobs"), lambda value: True
    ),
    "mode": lambda mode: mode in ("RUN", "MULTIRUN"),
    "launcher": lambda launcher: _is_plugin(launcher) or (isinstance(launcher, dict) and len(launcher) == 1),
    "sweeper.params": lambda params: isinstance(params, dict),
    "sweeper.direction": lambda direction: direction in ("minimize", "maximize"),
    "sweeper._target_": lambda target: str(target).endswith((".BasicSweeper", ".OptunaSweeper")),
    "sweeper.sampler": _is_tpe,
    "sweeper.study_name": lambda name: name == "stackfit",
    "job_logging": _logs_nothing,
    "hydra_logging": _logs_nothing,
}
"""For each `hydra` setting that is honoured, a test of its value. A value that switches it off always passes."""

REMEDIES = {
    "mode": "use `RUN` or `MULTIRUN`",
    "launcher": (
        "choose `hydra/launcher=joblib` after `pip install 'stackfit[joblib]'`, or `submitit_slurm` after "
        "`pip install 'stackfit[submitit]'`; or set `sweep.workers`"
    ),
    "callbacks": "remove it; `logger` sends each epoch's figures to TensorBoard or MLflow",
    "verbose": "remove it; `train.trace_level` logs what the layers do",
    "job_logging": "remove it; a run writes train.log, and `train.trace_level` adds to it",
    "hydra_logging": "remove it; a run writes train.log, and `train.trace_level` adds to it",
    "output_subdir": "remove it; a run's settings are config.yaml in the folder that `--out` names",
    "job.chdir": "remove it; a run writes only in the folder that `--out` or `hydra.run.dir` names",
    "job.name": "name the folder with `--out` or `hydra.run.dir`",
    "job.env_set": "set the variables in the shell, or for threads `train.threads`",
    "sweep.subdir": "remove it; trials go to trial_N in the folder that `--out` or `hydra.sweep.dir` names",
    "sweeper.params": "write `key: values` pairs under it, as under `sweep.params`",
    "sweeper.direction": "use `minimize` or `maximize`, and name one score in `sweep.objective`",
    "sweeper.sampler": "remove it; a search (`sweep.trials`) uses Optuna's TPE sampler, seeded by `train.seed`",
    "sweeper.max_batch_size": "use `sweep.workers`",
    "sweeper.storage": "remove it; the study is study.db in the folder that `--out` names",
    "sweeper.study_name": "remove it; the study is `stackfit` in the folder that `--out` names",
    "sweeper": "use `sweep.params`, `sweep.trials`, `sweep.workers` and `sweep.objective`",
}
GENERAL_REMEDY = "correct that entry or remove it; `--out` names the folder, and `sweep` describes a sweep"


def find_ineffective_settings(
    section: dict[str, Any], defaults: dict[str, Any], places: Places
) -> Iterator[Mistake]:
    """Yield a mistake for each `hydra` setting that the user gave and that would have no effect."""
    default = dict(_flatten(defaults))
    for name, value in _flatten(section):
        key: Key = ("hydra", *name.split("."))
        is_given = key in places.origins or (name not in COMPUTED and value != default.get(name))
        is_off = value is None or value is False or value in ({}, [])
        if is_given and not is_off and not (name in ACCEPTED and ACCEPTED[name](value)):
            problem = f"cannot be {value!r:.80}" if name in ACCEPTED else "would have no effect"
            yield Mistake(f"`hydra.{name}` {problem}", remedy_for(name), key)


def remedy_for(name: str) -> str:
    """What to do instead of giving a setting such as `job.chdir`."""
    return REMEDIES.get(name) or REMEDIES.get(name.partition(".")[0], GENERAL_REMEDY)


def _flatten(section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if name in SECTIONS and isinstance(value, dict):
            yield from ((f"{name}.{inner}", item) for inner, item in value.items())
        else:
            yield name, value


def move_sweeper(section: dict[str, Any], settings: dict[str, Any], places: Places) -> None:
    """Copy the settings of `hydra.sweeper` into the `sweep` section of `settings`, replacing any that are there."""
    given, sweep = dict(_flatten(section)), settings.get("sweep") or {}
    if not isinstance(sweep, dict):
        return
    if str(given.get("sweeper._target_")).endswith(".OptunaSweeper") and not sweep.get("trials"):
        sweep["trials"] = DEFAULT_SEARCH_TRIALS
    for theirs, ours in AS_SWEEP_KEYS.items():
        if (value := given.get(f"sweeper.{theirs}")) is None:
            continue
        if theirs == "params" and isinstance(value, dict):
            earlier = sweep["params"] if isinstance(sweep.get("params"), dict) else {}
            value = earlier | {str(key).lstrip("+"): values for key, values in value.items()}
        sweep[ours] = None if (theirs, value) == ("n_jobs", -1) else value  # -1 asks for all the cores
        places.copy(("hydra", "sweeper", theirs), ("sweep", ours))
    if sweep:
        settings["sweep"] = sweep


@dataclass(frozen=True)
class HydraSettings:
    """The settings of the `hydra` section that are honoured and have no equivalent in `RunConfig`."""

    run_dir: str = ""
    sweep_dir: str = ""
    mode: str | None = None
    direction: str | None = None
    launcher: dict[str, Any] | None = None
    """Hydra's config for a launcher plug-in, if one is chosen."""

    @classmethod
    def of(cls, section: dict[str, Any]) -> Self:
        given = dict(_flatten(section))
        run_dir, sweep_dir = (
            os.path.expanduser(str(given.get(name) or ""))  # noqa: PTH111 (`Path` raises for `~draft`)
            for name in ("run.dir", "sweep.dir")
        )
        launcher = given["launcher"] if _is_plugin(given.get("launcher")) else None
        return cls(run_dir, sweep_dir, given.get("mode"), given.get("sweeper.direction"), launcher)
