"""The default batch size, number of epochs, augmentation and threads."""

import math
import os

from layers.graph import Graph
from trainer.config.data import AugmentConfig
from trainer.data.dataset import Dataset
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Tokens
from trainer.data.encoders.table import Categories, Numbers
from trainer.data.encoders.targets import Classes
from trainer.processes import usable_cores

FEW_IMAGES = 20_000
ONE_THREAD_BELOW = 30_000_000
"""Multiplications in a forward pass. For fewer, sharing out the work costs about what it saves."""
TYPICAL_LENGTH = 16


def _has(dataset: Dataset, kind: type) -> bool:
    return any(isinstance(encoder, kind) for encoder in dataset.encoding.inputs)


def _is_table(dataset: Dataset) -> bool:
    return all(isinstance(encoder, Numbers | Categories) for encoder in dataset.encoding.inputs)


def default_batch_size(dataset: Dataset) -> int:
    """A power of two that grows with the data. Rows of a table cost little, so they come in larger batches."""
    rows = len(dataset.splits["train"])
    wanted, largest = (rows / 32, 256) if _is_table(dataset) else (rows / 128, 128)
    return int(min(max(2 ** round(math.log2(wanted)), 16), largest))


def default_epochs(dataset: Dataset) -> int:
    """About a fixed number of steps, but for very small and very large data."""
    steps_per_epoch = math.ceil(len(dataset.splits["train"]) / default_batch_size(dataset))
    steps = 3000 if _is_table(dataset) or _has(dataset, Tokens) else 2000
    if _is_table(dataset) and all(isinstance(target, Classes) for target in dataset.encoding.targets):
        steps = min(steps, max(20 * steps_per_epoch, 500))  # on few rows, classes settle sooner than numbers
    return min(max(round(steps / steps_per_epoch), 5), 40)


def default_augmentation(dataset: Dataset) -> AugmentConfig | None:
    """Only what cannot change a label: a mirrored digit or letter is another one, so there are no flips."""
    is_scarce = _has(dataset, Images) and len(dataset.splits["train"]) < FEW_IMAGES
    augment = AugmentConfig(shift=0.06 if is_scarce else 0, unknown=0.03 if _has(dataset, Tokens) else 0.0)
    return None if augment == AugmentConfig() else augment


def default_threads(graph: Graph, batch_size: int, sharing: int = 1) -> int:
    """For each of `sharing` processes. Never decided by timing, since it can change a result's last bits."""
    work = 0
    for node in graph:
        positions = node.shape[1:] if len(node.shape) > 2 else node.shape[:-1]
        work += node.parameter_count * math.prod(size or TYPICAL_LENGTH for size in positions)
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(max(usable_cores() // sharing, 1), int(allowed) if allowed.isdecimal() else usable_cores())
    return max(min(work * batch_size // ONE_THREAD_BELOW + 1, cores), 1)
