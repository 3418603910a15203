"""How many threads a network gets."""

import math
import os
from collections.abc import Collection, Iterable

from layers.base import CostlyLayer
from layers.graph import Graph, Node
from trainer.processes import count_usable_cores

ONE_THREAD_BELOW = 30_000_000
"""A batch whose forward pass takes fewer multiplications than this gets one thread, since more would not pay."""
ONE_BLAS_THREAD_BELOW = 80_000_000
"""As `ONE_THREAD_BELOW`, for training steps in the native engine, where only matrix products use several threads."""
TYPICAL_LENGTH = 16


def count_allowed_threads(sharing: int = 1) -> int:
    """The most threads for each process, when `sharing` processes use this machine."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(
        min(count_usable_cores() // sharing, int(limit) if limit.isdecimal() else count_usable_cores()), 1
    )


def choose_threads(
    graph: Graph, batch_size: int, sharing: int = 1, *, but: Collection[Node] = (), are_native: bool = False
) -> int:
    """Choose each process's thread count from the multiplications in a batch, not counting the layers in `but`.

    The count is never chosen by timing, since it can change float rounding and runs must be reproducible.
    """
    work = count_multiplications(node for node in graph if node not in but)
    least = ONE_BLAS_THREAD_BELOW if are_native else ONE_THREAD_BELOW
    return min(work * batch_size // least + 1, count_allowed_threads(sharing))


def count_multiplications(nodes: Iterable[Node]) -> int:
    """Estimate how many multiplications these layers take for one sample."""
    work = 0
    for node in nodes:
        only_looks_up = node.layer.takes_codes and not isinstance(node.layer, CostlyLayer)
        if not only_looks_up:
            positions = node.shape[1:] if len(node.shape) > 2 else node.shape[:-1]
            work += node.owner.parameter_count * math.prod(size or TYPICAL_LENGTH for size in positions)
    return work
