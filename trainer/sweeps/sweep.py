"""Starting or continuing a sweep: check everything, claim the folder, and hand over to the runner."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from layers.errors import InputError
from trainer.config.overrides import parse_override
from trainer.display.console import Console
from trainer.storage import folders
from trainer.sweeps import vetting
from trainer.sweeps.planning import Planner, some_valid
from trainer.sweeps.pool import default_workers
from trainer.sweeps.record import Record
from trainer.sweeps.runner import Runner


def start_sweep(planner: Planner, out: Path | None, console: Console) -> None:
    named = out or (Path(planner.draft.sweep_dir) if planner.draft.sweep_dir else None)
    if named:
        folders.require_unused(named)
    record = _checked_record(planner, console)
    folder = named or folders.fresh_folder(planner.run_file.stem if planner.run_file else "sweep")
    with folders.working_in(folder):
        folders.require_unused(folder)
        record.write(folder)
        Runner(folder, record, planner, console).complete()


def _checked_record(planner: Planner, console: Console) -> Record:
    jobs = [vetting.vetted(composition) for _, composition in planner.first_trials]
    settings, valid = planner.settings, some_valid(jobs)
    with planner.draft.places.blamed():
        objective = vetting.chosen_objective(settings.objective, valid)
    train = max((job.config.train for job in valid), key=lambda train: train.devices)
    runs = (planner.search_trials or len(valid)) * settings.runs_per_trial
    record = Record(
        run_file=None if planner.run_file is None else str(planner.run_file),
        arguments=planner.arguments,
        working_folder=str(Path.cwd()),
        settings=settings,
        objective=objective,
        search_trials=planner.search_trials,
        workers=min(settings.workers or default_workers(train.accelerator, train.devices), runs),
        launcher=planner.draft.launcher,
        trials=[],
    )
    if planner.search_trials is None:
        for number, ((point, _), job) in enumerate(zip(planner.first_trials, jobs, strict=True)):
            record.trials.append(vetting.as_trial(number, point, job, record.workers))
    console.notes(valid[0].dataset.notes)
    return record


def resume_sweep(folder: Path, overrides: Sequence[str], console: Console) -> None:
    with folders.working_in(folder):
        record = _revised(Record.read(folder), overrides)
        vetting.require_same_data(record.trials)
        planner = _planner(record) if len(record.trials) < (record.search_trials or 0) else None
        record.write(folder)
        Runner(folder, record, planner, console).complete()


def _revised(record: Record, overrides: Sequence[str]) -> Record:
    changeable = {"sweep.workers": "workers"} | (
        {"sweep.trials": "search_trials"} if record.search_trials else {}
    )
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


def _planner(record: Record) -> Planner:
    """A search composes its further trials from the run file, which must still say what it did."""
    with chdir(record.working_folder):
        planner = Planner(Path(record.run_file).absolute() if record.run_file else None, record.arguments)
        for trial in [trial for trial in record.trials if trial.config][:1]:
            again = vetting.as_trial(
                trial.number, trial.point, vetting.vetted(planner.compose(trial.point)), 1
            )
            if _without_threads(again.config) != _without_threads(trial.config):
                fix = "undo the change, or start a new sweep"
                raise InputError(f"{record.run_file} has changed since the search began", fix=fix)
    return planner


def _without_threads(config: dict[str, dict[str, object]] | None) -> object:
    return config and config | {"train": config["train"] | {"threads": None}}
