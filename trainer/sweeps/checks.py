"""The checks of a sweep that need the data: each trial against it, and the objective against the trials."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from layers.errors import InputError, filed_under
from layers.kinds.boundary.spec import scored_layers
from trainer.config.composition import Composition
from trainer.config.run import RunConfig, SweepConfig
from trainer.dataset.loading import load_dataset
from trainer.job import Job
from trainer.job.ensembles import can_be_ensemble, suits_ensemble
from trainer.job.loading import load_cached
from trainer.job.preparation import prepare
from trainer.job.threads import choose_threads
from trainer.storage import folders
from trainer.storage.description import describe, parse_stored
from trainer.sweeps.record import SweepRecord, Trial
from trainer.sweeps.space import Point
from trainer.tasks.abilities import ChoosesObjective
from trainer.tasks.base import list_metric_names, load_metrics
from trainer.tasks.monitor import Monitor


def try_prepare(composition: Composition | InputError) -> Job | InputError:
    """Check a trial's settings against its data. A mistake is returned, not raised, as it fails only that trial."""
    if isinstance(composition, InputError):
        return composition
    try:
        return prepare(composition, load_cached)
    except InputError as error:
        return error


def as_trial(number: int, point: Point, job: Job | InputError, workers: int) -> Trial:
    """Make the record of a trial from its job, or from the error that ruled it out.

    The thread count is written into its config, so that running the config alone gives bit-identical results.
    """
    if isinstance(job, InputError):
        return Trial(number=number, point=point, error=to_one_line(job))
    train = job.config.train
    threads = train.threads or choose_threads(job.graph, job.batch_size, sharing=workers * train.devices)
    config = job.config.model_copy(update={"train": train.clone(threads=threads)})
    return Trial(number=number, point=point, config=config.to_dict(), data_digest=job.dataset.digest)


def to_one_line(error: Exception) -> str:
    """Put an error's message and its remedy on one line, for a table or a file of failures."""
    return " ".join(str(error).replace("\n  fix:", "; fix:").split())


def choose_objective(asked: str | None, jobs: Sequence[Job], direction: str | None) -> str:
    """Choose the score that ranks the trials: `asked` if given, or else the most suitable that they all have.

    `direction` is `hydra.sweeper.direction`. If it is set, only scores that improve in that direction qualify.
    """
    outputs = [scored_layers(job.graph) for job in jobs]
    usual = _list_likely_objectives(jobs)
    likely = [asked] if asked else usual
    with filed_under("sweep", "objective"):
        suitable = [each for each in likely if direction in (None, _find_direction(each, jobs[0]))]
    if not suitable:
        fix = f"use `{_find_direction(likely[0], jobs[0])}`, or name another score in `sweep.objective`"
        problem = f"a sweep cannot {direction} `{likely[0]}`"
        raise InputError(problem, fix=fix, key=("hydra", "sweeper", "direction"))
    objective = suitable[0]
    with filed_under("sweep", "objective"):
        _check_objective(objective, jobs)
        losses = {
            str([(out.target, out.loss, out.transform, out.weight) for out in each.values()])
            for each in outputs
        }
        if Monitor(objective).metric == "loss" and len(losses) > 1:
            fix = f"rank them by a metric, such as `{usual[0]}`"
            raise InputError("the trials have different losses, which cannot be compared", fix=fix)
    return objective


def _list_likely_objectives(jobs: Sequence[Job]) -> list[str]:
    """List the scores that could rank the trials, most suitable first. The loss is last, as a sweep may vary it."""
    outputs = [scored_layers(job.graph) for job in jobs]
    monitors = {job.config.train.monitor for job in jobs}
    name = next(iter(outputs[0]))
    offered = [list_metric_names(each[name].task)[1:] for each in outputs if name in each]
    common = [metric for metric in offered[0] if all(metric in each for each in offered)]
    prefix = f"{name}." if len(outputs[0]) > 1 else ""
    monitored = [each for each in monitors if len(monitors) == 1 and Monitor(each).metric != "loss"]
    directed = [metric for metric in common if load_metrics()[metric].higher_is_better is not None]
    dataset = jobs[0].dataset
    encoder = next(each for each in dataset.encoding.targets if each.name == name)
    leading = (
        encoder.leading_metric(dataset.splits["train"]) if isinstance(encoder, ChoosesObjective) else None
    )
    directed.sort(key=lambda metric: metric != leading)
    defined = []
    for metric in directed:
        with suppress(InputError):
            _check_objective(prefix + metric, jobs)
            defined.append(prefix + metric)
    return [*monitored, *defined, "loss"]


def _check_objective(objective: str, jobs: Sequence[Job]) -> None:
    for job in jobs:
        Monitor.of(job.config.train, objective).check(job.graph, job.dataset.splits.get("validation"))


def _find_direction(objective: str, job: Job) -> str:
    return "maximize" if Monitor.of(job.config.train, objective).higher_is_better else "minimize"


def choose_final(settings: SweepConfig, jobs: Sequence[Job]) -> str | None:
    """Settle `sweep.final`, which only a sweep with folds has."""
    with filed_under("sweep", "final"):
        if settings.final and not settings.folds:
            raise InputError(
                f"`{settings.final}` is made from folds", fix="set `sweep.folds` too, such as to 5"
            )
        if settings.final == "ensemble" and not all(map(can_be_ensemble, jobs)):
            raise InputError("an ensemble needs targets with one answer for each row", fix="use `refit`")
    if settings.final or not settings.folds:
        return settings.final
    return "ensemble" if all(map(suits_ensemble, jobs)) else "refit"


def require_same_data(folder: Path, record: SweepRecord) -> None:
    """Reject resuming a sweep whose data has changed, since new scores could not be ranked with the old.

    Where a trial has a checkpoint, the data is read with that checkpoint's encoding.
    """
    checked = set()
    for trial in record.trials:
        if trial.data_digest is None or trial.data_digest in checked:
            continue
        config = parse_stored(RunConfig, trial.config, Path(folders.SWEEP))
        if (checkpoint := folder / next(iter(record.list_runs(trial))) / folders.BEST).is_file():
            dataset = load_dataset(config.data, describe(checkpoint).encoding)
        else:
            dataset = prepare(Composition(config)).dataset
        if dataset.digest != trial.data_digest:
            problem = f"the data has changed since the sweep began: {config.data.train}"
            raise InputError(problem, fix="bring back the data, or start a new sweep")
        checked.add(trial.data_digest)
