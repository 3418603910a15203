"""Checks of a job that need its data and its wired network, and that run before it trains."""

import math
from collections.abc import Iterator

import numpy as np
import psutil

from layers.errors import InputError, Mistakes
from layers.graph import Node
from layers.kinds.batch_norm.spec import BatchNorm
from layers.kinds.boundary.spec import scored_layers
from trainer.data.rows import Split
from trainer.dataset.loading import Dataset
from trainer.inputs.abilities import HasVocabulary
from trainer.job import LAYERS, Job
from trainer.job.own_code import check_code_against
from trainer.job.weights import check_no_decay
from trainer.tasks.base import evaluator_for
from trainer.tasks.evaluator_abilities import list_tuned_statistics
from trainer.tasks.monitor import Monitor

BYTES_PER_WEIGHT = 24
"""Six float32 copies: the weight, its gradient, two optimizer slots, the best copy and a checkpoint being written."""
BYTES_PER_ACTIVATION = 4


def check_job(job: Job) -> None:
    mistakes = Mistakes()
    with mistakes.gather("train", "monitor"):
        Monitor.of(job.config.train).check(job.graph, job.dataset.splits.get("validation"))
    with mistakes.gather():
        check_code_against(job.config, job.graph, job.dataset.encoding)
    with mistakes.gather():
        check_no_decay(job.config.optimizer.no_decay, job.graph)
    for name in job.config.data.labels:
        with mistakes.gather("data", "labels", name):
            _check_label_names(job, name)
    with mistakes.gather("data", "train"):
        _check_some_word_is_known(job)
    with mistakes.gather("data", "augment", "mixup"):
        _check_mixup(job)
    for name, layer in scored_layers(job.graph).items():
        with mistakes.gather():
            for split in _list_checked_rows(job.dataset):
                evaluator_for(name, layer.task).check(split)
    for name in job.config.train.tuned:
        with mistakes.gather("train", "tuned", name):
            _check_tuned(job, name)
    with mistakes.gather():
        _check_trainable(job)
        check_memory(job, psutil.virtual_memory().total, "this machine")
    mistakes.raise_any()


def _list_checked_rows(dataset: Dataset) -> Iterator[Split]:
    """Yield the splits, and then any training rows on disk, in pieces no larger than their sample."""
    yield from dataset.splits.values()
    whole, size = dataset.training, len(dataset.splits["train"])
    if whole is not dataset.splits["train"]:
        yield from (
            Split(whole.samples, whole.rows[start : start + size]) for start in range(0, len(whole), size)
        )


def _check_label_names(job: Job, target: str) -> None:
    labels = job.dataset.encoding.target_signatures()[target].labels
    if not labels or not set(labels) <= set(job.config.data.label_names(target).values()):
        problem = f"`{target}` is not a column of classes, so it has no labels to name"
        raise InputError(problem, fix="remove this, or make it a `category` under `data.types`")


def _check_some_word_is_known(job: Job) -> None:
    """Reject a network that reads only texts in which no word repeats, since all their words are then unknown."""
    used = job.graph.pruned()
    read = [each for each in job.dataset.encoding.inputs if each.name in used]
    if read and all(isinstance(each, HasVocabulary) and not each.code_labels() for each in read):
        name = read[0].name
        raise InputError(
            f"no word of `{name}` occurs twice in the training rows, so there is none to learn",
            fix=f"read it letter by letter with `data.units: {{{name}: character}}`, or use `network=pretrained`",
        )


def _check_mixup(job: Job) -> None:
    if job.config.data.augment and job.config.data.augment.mixup:
        for name, signature in job.dataset.encoding.input_signatures().items():
            if signature.levels is not None or None in (signature.shape or ()):
                problem = f"`{name}` cannot be blended, which needs numbers, images or arrays of one size"
                raise InputError(problem, fix="remove `mixup`, or leave that input out")


def _check_tuned(job: Job, target: str) -> None:
    layer = scored_layers(job.graph).get(target)
    if layer is None:
        raise InputError(f"`{target}` is not a target", fix="remove `train.tuned`")
    evaluator = evaluator_for(target, layer.task)
    wanted = {name: evaluator.statistics[name].shape for name in list_tuned_statistics(evaluator)}
    if {name: np.shape(values) for name, values in job.config.train.tuned[target].items()} != wanted:
        raise InputError(
            f"these are not the values that the head of `{target}` tunes", fix="remove `train.tuned`"
        )


def _check_trainable(job: Job) -> None:
    used = job.graph.pruned()
    if job.needs_training and not any(node.parameter_count and not node.frozen for node in used.owners):
        raise InputError("no layer has weights to train", fix="add one, or take `frozen` off one", key=LAYERS)
    train = job.config.train
    for node in used:
        layer = node.layer
        if (
            job.batch_size < 2 * train.devices * train.num_nodes
            and isinstance(layer, BatchNorm)
            and not node.frozen
        ):
            one_value_each = layer.statistics_shape(node.shape) == node.shape
            if one_value_each:
                raise InputError(
                    f"{node} cannot take statistics over a batch of one",
                    fix="use a batch size of 2 or more for each device, or remove the layer",
                    key=("train", "batch_size"),
                )


def check_memory(job: Job, available: int, owner: str) -> None:
    """Reject a job that needs more than the `available` bytes of `owner`, such as "this machine".

    The estimate is low, so that only a job that cannot fit is refused.
    """
    train = job.config.train
    rows = min(job.batch_size, len(job.dataset.splits["train"])) / (train.devices * train.num_nodes)

    def estimate_bytes(node: Node) -> float:
        values = math.prod(size or 1 for size in node.shape)
        return node.parameter_count * BYTES_PER_WEIGHT + rows * values * BYTES_PER_ACTIVATION

    if (total := sum(map(estimate_bytes, job.graph))) > available:
        largest = max(job.graph, key=estimate_bytes)
        problem = (
            f"training needs at least {total / 2**30:,.0f} GiB, most of all for {largest}, "
            f"and {owner} has {available / 2**30:,.0f} GiB"
        )
        raise InputError(
            problem, fix="make that layer, its input or the batch smaller", key=LAYERS + largest.key
        )
