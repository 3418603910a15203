"""Whether the trials of a sweep answer the same question, so that their scores can be ranked."""

from collections.abc import Iterator, Sequence
from typing import Any

from layers.errors import InputError
from layers.kinds.boundary.spec import scored_layers
from layers.options import DEFINES_PROBLEM
from trainer.config.composition import Composition
from trainer.config.data import DataConfig
from trainer.job import Job
from trainer.tasks.base import evaluator_for
from trainer.tasks.monitor import Monitor


def require_one_problem(jobs: Sequence[Job], further: Sequence[Composition], objective: str) -> None:
    """Reject trials that differ in what is predicted, or in how an error is measured.

    `further` are trials whose data has not been read, so only their settings are compared.
    """
    _require_equal([_describe_problem(job, Monitor(objective).metric) for job in jobs])
    _require_equal([_collect_defining_settings(each.config.data) for each in further])


def _require_equal(problems: Sequence[dict[str, Any]]) -> None:
    for key in dict.fromkeys(key for problem in problems for key in problem):
        if any(other.get(key) != problems[0].get(key) for other in problems):
            raise InputError(
                f"the trials differ in {key}, so their scores are of different problems, which cannot be compared",
                fix="give it one value, and run a sweep for each",
            )


def note_other_rows(jobs: Sequence[Job]) -> Iterator[str]:
    """Yield a warning if the trials have different validation rows, which makes their ranking less sure."""
    settings = [job.config.data for job in jobs]
    rows = {
        repr((data.validation, data.split, data.sources().get("validation") or (data.train, data.where)))
        for data in settings
    }
    if len(rows) > 1:
        yield "the trials have different validation rows, so part of any difference between them is luck"


def _describe_problem(job: Job, metric: str) -> dict[str, Any]:
    """Collect the facts that a trial's `metric` depends on, keyed by the words that name each in a message."""
    problem = _collect_defining_settings(job.config.data)
    for name, layer in scored_layers(job.graph).items():
        problem[f"the kind of the target `{name}`"] = layer.task.learns
        problem[f"the columns of `{name}`"] = job.dataset.encoding.combined.get(name)
        for each in evaluator_for(name, layer.task).metrics(layer.task.target.labels, 1):
            if each.name == metric:
                problem |= {f"the {noun} of `{name}`": value for noun, value in each.definition().items()}
        if layer.task.target.source is not None:
            problem[f"the inputs that `{name}` gives back"] = (
                job.dataset.encoding.input_fields,
                layer.task.width,
            )
    return problem


def _collect_defining_settings(data: DataConfig) -> dict[str, Any]:
    return {f"`data.{key}`": value for key, value in data.marked(DEFINES_PROBLEM).items()}
