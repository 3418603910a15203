"""Resuming a sweep from its record, once its code, data and run file are found to be as they were."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from layers.errors import InputError
from layers.user_code.permission import require_allowed
from layers.user_code.spec import list_targets
from trainer.config.overrides import parse_override
from trainer.config.run import RunConfig
from trainer.storage import folders
from trainer.storage.description import parse_stored
from trainer.sweeps import checks
from trainer.sweeps.planning import Planner, keep_valid
from trainer.sweeps.record import SweepRecord, Trial
from trainer.sweeps.sweeper import Sweeper
from trainer.sweeps.trust import require_no_resolver, require_trusted
from trainer.terminal.console import Console


def resume_sweep(folder: Path, overrides: Sequence[str], console: Console) -> None:
    """Continue the sweep in `folder`. `overrides` may change only its workers and a search's number of trials."""
    with folders.working_in(folder):
        record = _apply_overrides(SweepRecord.read(folder), overrides)
        require_trusted(record)
        checks.require_same_data(folder, record)
        planner = _restore_planner(record) if len(record.trials) < (record.search_trials or 0) else None
        record.write(folder)
        Sweeper(folder, record, planner, console).complete()


def _apply_overrides(record: SweepRecord, overrides: Sequence[str]) -> SweepRecord:
    changeable = {"sweep.workers": "workers"}
    if record.search_trials:
        changeable["sweep.trials"] = "search_trials"
    for override in map(parse_override, overrides):
        if override.key not in changeable or type(override.value) is not int or override.value < 1:
            fix = (
                "only `sweep.workers`, and `sweep.trials` of a search, can be set, each to a positive number"
            )
            raise InputError(
                "a sweep cannot be changed like this", fix=fix, place=f"override {override.text}"
            )
        record = record.clone(**{changeable[override.key]: override.value})
    return record


def _restore_planner(record: SweepRecord) -> Planner:
    """Make the planner for a search's further trials, and reject a run file that has changed since it began."""
    require_no_resolver(
        [*record.arguments, *(value for each in record.trials for value in each.point.values())]
    )
    with chdir(record.working_folder):
        run_file = Path(record.run_file).absolute() if record.run_file else None
        config_dir = Path(record.config_dir).absolute() if record.config_dir else None
        planner = Planner(run_file, record.arguments, config_dir, is_given=False)
        to_come = keep_valid([composition for _, composition in planner.first_trials])
        require_allowed(list_targets([each.config.to_dict() for each in to_come]))
        if trial := next((trial for trial in record.trials if trial.config), None):
            again = checks.as_trial(
                trial.number, trial.point, checks.try_prepare(planner.compose(trial.point)), 1
            )
            if again.config is None or _drop_threads(again) != _drop_threads(trial):
                fix = "undo the change, or start a new sweep"
                raise InputError(f"{record.run_file} has changed since the search began", fix=fix)
    return planner


def _drop_threads(trial: Trial) -> RunConfig:
    """Give a trial's config without its thread count, which depends on the number of workers."""
    config = parse_stored(RunConfig, trial.config, Path(folders.SWEEP))
    return config.model_copy(update={"train": config.train.clone(threads=None)})
