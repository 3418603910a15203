"""Starting a sweep: check its first trials against the data, write its record, and run it."""

from pathlib import Path

from trainer.job import Job
from trainer.storage import folders
from trainer.storage.provenance import Origin, write_provenance
from trainer.summaries.data import describe_cache, describe_sample
from trainer.sweeps import checks, comparability
from trainer.sweeps.local_launcher import (
    choose_worker_count,
)
from trainer.sweeps.planning import Planner, keep_valid
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.sweeper import Sweeper
from trainer.tasks.monitor import Monitor
from trainer.terminal.console import Console


def start_sweep(planner: Planner, named: Path | None, console: Console, origin: Origin) -> None:
    """Run a new sweep in the folder `named`, or in a fresh one under `runs/` if that is `None`."""
    if named:
        folders.require_unused(named)
    record, first = _make_record(planner, console)
    folder = named or folders.make_fresh_folder(
        planner.run_file.stem if isinstance(planner.run_file, Path) else "sweep"
    )
    with folders.working_in(folder):
        folders.require_unused(folder)
        record.write(folder)
        write_provenance(folder, origin, first.config, first.dataset)
        del first  # the workers read the data for themselves
        Sweeper(folder, record, planner, console).complete()


def _make_record(planner: Planner, console: Console) -> tuple[SweepRecord, Job]:
    """Check a new sweep's first trials against the data. Give its record, and the job of its first valid trial."""
    jobs = [checks.try_prepare(composition) for _, composition in planner.first_trials]
    settings, valid = planner.settings, keep_valid(jobs)
    with planner.draft.places.locate_mistakes():
        objective = checks.choose_objective(settings.objective, valid, planner.draft.hydra.direction)
        settings = settings.clone(final=checks.choose_final(settings, valid))
        comparability.require_one_problem(valid, planner.compose_extremes(), objective)
    train = max((job.config.train for job in valid), key=lambda train: train.devices)
    runs = (planner.search_trials or len(valid)) * settings.runs_per_trial
    record = SweepRecord(
        run_file=str(planner.run_file) if isinstance(planner.run_file, Path) else None,
        config_dir=None if planner.config_dir is None else str(planner.config_dir),
        arguments=planner.resolve_arguments(),
        working_folder=str(Path.cwd()),
        settings=settings,
        objective=objective,
        own_directions=dict(Monitor.of(valid[0].config.train).own),
        search_trials=planner.search_trials,
        workers=min(settings.workers or choose_worker_count(train.accelerator, train.devices), runs),
        launcher=planner.draft.hydra.launcher,
        sample=describe_sample(valid[0].dataset),
        trials=[],
    )
    if planner.search_trials is None:
        for number, ((point, _), job) in enumerate(zip(planner.first_trials, jobs, strict=True)):
            trial = checks.as_trial(number, point, job, record.workers)
            record.trials.append(trial.clone(round=number // record.workers))
    if settings.prune and (planner.search_trials or len(jobs)) <= max(record.workers, settings.prune.after):
        console.show_notes(
            ["nothing can be pruned, since a trial is compared only with those of earlier rounds"]
        )
    if reason := valid[0].dataset.split_reason:
        console.say(f"Validation rows{' of the first fold' if settings.folds else ''}: {reason}")
    for line in filter(None, [record.sample, describe_cache(valid[0].dataset)]):
        console.say(line)
    console.show_notes([*valid[0].dataset.list_notes(), *comparability.note_other_rows(valid)])
    return record, valid[0]
