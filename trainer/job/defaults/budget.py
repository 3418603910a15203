"""The default batch size, number of epochs, augmentation and threads."""

import math
import os
from collections.abc import Collection

from layers.graph import Graph, Node
from layers.kinds.embedding.spec import TABLE_INPUTS
from trainer.config.data import AugmentConfig
from trainer.dataset.loading import Dataset
from trainer.processes import usable_cores

TABLE_STEPS = 3000
FINE_TUNING_STEPS = 700
ONE_THREAD_BELOW = 30_000_000
"""Multiplications in a forward pass. For fewer, sharing out the work costs about what it saves."""
ONE_BLAS_THREAD_BELOW = 80_000_000
"""The same for native steps, which share out only their products."""
TYPICAL_LENGTH = 16
MOVEMENTS = ("shift", "crop", "flip")


def _is_table(dataset: Dataset) -> bool:
    return all(encoder.name in TABLE_INPUTS for encoder in dataset.encoding.inputs)


def default_batch_size(dataset: Dataset) -> int:
    """A power of two that grows with the data. Samples that cost little come in larger batches."""
    rows, are_cheap = dataset.sampler.epoch_size, all(each.is_cheap for each in dataset.encoding.inputs)
    wanted, largest = (rows / 32, 256) if are_cheap else (rows / 128, 128)
    limits = [target.largest_batch for target in dataset.encoding.targets]
    return int(min(max(2 ** round(math.log2(wanted)), 16), largest, *limits))


def default_epochs(dataset: Dataset, graph: Graph) -> int:
    """About a fixed number of steps, but for very small and very large data."""
    steps_per_epoch = math.ceil(dataset.sampler.epoch_size / default_batch_size(dataset))
    steps = TABLE_STEPS if _is_table(dataset) else max(each.default_steps for each in dataset.encoding.inputs)
    if _is_table(dataset) and all(target.settles_quickly for target in dataset.encoding.targets):
        steps = min(steps, max(20 * steps_per_epoch, 500))
    if any(node.layer.is_costly and not node.frozen for node in graph):
        steps = FINE_TUNING_STEPS
    most = max(target.most_epochs for target in dataset.encoding.targets)
    return min(max(round(steps / steps_per_epoch), 5), most)


def default_ema(steps: int) -> float | None:
    """The decay of an average that spans about a fifteenth of the run. A very short run has none."""
    return round(min(1 - 15 / steps, 0.999), 4) if steps > 15 else None


def default_augmentation(dataset: Dataset) -> AugmentConfig | None:
    """Only what leaves the targets true. An input that the network is to give back gets none."""
    rows, encoding = len(dataset.splits["train"]), dataset.encoding
    given_back = {target.source for target in encoding.target_signatures().values()}
    settings = {
        key: value
        for encoder in encoding.inputs
        if encoder.name not in given_back
        for key, value in encoder.default_augmentation(rows).items()
    }
    for target in encoding.targets:
        settings |= target.default_augmentation()
    if not all(target.labels or target.source for target in encoding.target_signatures().values()):
        # A number may measure a place, a time or a size in the input.
        settings = {key: value for key, value in settings.items() if key not in MOVEMENTS}
    return AugmentConfig.parse(settings) if settings else None


def allowed_threads(sharing: int = 1) -> int:
    """For each process, when `sharing` of them use this machine."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(usable_cores() // sharing, int(limit) if limit.isdecimal() else usable_cores()), 1)


def default_threads(
    graph: Graph, batch_size: int, sharing: int = 1, *, but: Collection[Node] = (), are_native: bool = False
) -> int:
    """The number of threads for each process, by the work of all the layers `but` some.

    It is never decided by timing, since it can change a result's last bits.
    """
    work = 0
    for node in graph:
        only_looks_up = node.layer.takes_codes and not node.layer.is_costly
        if only_looks_up or node in but:
            continue
        positions = node.shape[1:] if len(node.shape) > 2 else node.shape[:-1]
        work += node.owner.parameter_count * math.prod(size or TYPICAL_LENGTH for size in positions)
    least = ONE_BLAS_THREAD_BELOW if are_native else ONE_THREAD_BELOW
    return min(work * batch_size // least + 1, allowed_threads(sharing))
