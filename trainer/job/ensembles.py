"""Which jobs' folds can be averaged into an ensemble, and for which that is the default."""

from layers.kinds.boundary.spec import scored_layers
from trainer.dataset.sampler import ROWS
from trainer.job import Job
from trainer.readers.tables.source_columns import is_table
from trainer.tasks.base import evaluator_for
from trainer.tasks.evaluator_abilities import select_single_answers


def can_be_ensemble(job: Job) -> bool:
    """Whether each target is in the data and has one answer for each row."""
    evaluators = [evaluator_for(name, layer.task) for name, layer in scored_layers(job.graph).items()]
    encoding = job.dataset.encoding
    able = select_single_answers(evaluators).keys() & encoding.target_fields
    return encoding.sampler == ROWS and len(able) == len(evaluators)


def suits_ensemble(job: Job) -> bool:
    """Whether the job learns from a table's own cells, in folds that are alike.

    A network for files, or a pretrained one, is too slow to run several times by default. Folds in time are not alike,
    since the earlier ones lack the latest rows.
    """
    dataset, data = job.dataset, job.config.data
    if not (can_be_ensemble(job) and dataset.is_split_at_random and is_table(data.sources()["train"], data)):
        return False
    return not dataset.splits["train"].samples.files and not any(
        each.card for each in dataset.encoding.inputs
    )
