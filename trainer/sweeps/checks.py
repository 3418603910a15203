"""The second round of a sweep's checks: each trial against the data, and the objective against the trials."""

from collections.abc import Sequence
from pathlib import Path

from layers.errors import InputError, filed_under
from layers.kinds.boundary.spec import Scored
from trainer.config.composition import Composition
from trainer.config.run import HIGHER_IS_BETTER, RunConfig
from trainer.defaults.budget import default_threads
from trainer.job import Job, load_cached, prepare
from trainer.scores.metrics import metric_names
from trainer.scores.monitor import Monitor
from trainer.storage import folders
from trainer.storage.description import parse_stored
from trainer.sweeps.record import Trial
from trainer.sweeps.space import Point


def prepared(composition: Composition | InputError) -> Job | InputError:
    if isinstance(composition, InputError):
        return composition
    try:
        return prepare(composition, load_cached)
    except InputError as error:
        return error


def as_trial(number: int, point: Point, job: Job | InputError, workers: int) -> Trial:
    """Its thread count is written down, so that the same config run alone gives the same bits."""
    if isinstance(job, InputError):
        return Trial(number=number, point=point, error=one_line(job))
    train = job.config.train
    threads = train.threads or default_threads(job.graph, job.batch_size, sharing=workers * train.devices)
    config = job.config.model_copy(update={"train": train.clone(threads=threads)})
    return Trial(number=number, point=point, config=config.to_dict(), data_digest=job.dataset.digest)


def one_line(error: Exception) -> str:
    return " ".join(str(error).replace("\n  fix:", "; fix:").split())


def chosen_objective(asked: str | None, jobs: Sequence[Job], direction: str | None) -> str:
    """`direction` is `hydra.sweeper.direction`: the objective is the first of the likely ones that suits it."""
    targets = jobs[0].graph.targets
    target = next(iter(targets.values()))
    likely = [asked] if asked else _likely_objectives(jobs)
    suitable = [each for each in likely if direction in (None, _direction_of(each))]
    if not suitable:
        fix = f"use `{_direction_of(likely[0])}`, or name another score in `sweep.objective`"
        problem = f"a sweep cannot {direction} `{likely[0]}`"
        raise InputError(problem, fix=fix, key=("hydra", "sweeper", "direction"))
    objective = suitable[0]
    with filed_under("sweep", "objective"):
        Monitor(objective).check(targets)
        losses = {str([(out.target, out.loss, out.weight) for out in _outputs(job)]) for job in jobs}
        if Monitor(objective).metric == "loss" and len(losses) > 1:
            fix = f"rank them by a metric, such as `{metric_names(target)[1]}`"
            raise InputError("the trials have different losses, which cannot be compared", fix=fix)
    return objective


def _likely_objectives(jobs: Sequence[Job]) -> list[str]:
    """First come the metrics that do not depend on the loss, which a sweep may vary."""
    targets, monitors = jobs[0].graph.targets, {job.config.train.monitor for job in jobs}
    name, target = next(iter(targets.items()))
    prefix = f"{name}." if len(targets) > 1 else ""
    monitored = [each for each in monitors if len(monitors) == 1 and Monitor(each).metric != "loss"]
    return [*monitored, *(prefix + metric for metric in metric_names(target) if metric != "loss"), "loss"]


def _direction_of(objective: str) -> str:
    return "maximize" if HIGHER_IS_BETTER[Monitor(objective).metric] else "minimize"


def _outputs(job: Job) -> list[Scored]:
    return [node.layer for node in job.graph if isinstance(node.layer, Scored)]


def require_same_data(trials: Sequence[Trial]) -> None:
    """Trials that have finished were scored on the data as it was."""
    checked = set()
    for trial in trials:
        if trial.config is not None and trial.data_digest not in checked:
            config = parse_stored(RunConfig, trial.config, Path(folders.SWEEP))
            if prepare(Composition(config)).dataset.digest != trial.data_digest:
                problem = f"the data has changed since the sweep began: {config.data.train}"
                raise InputError(problem, fix="bring back the data, or start a new sweep")
            checked.add(trial.data_digest)
