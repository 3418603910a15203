"""How many threads torch uses for predicting: few for a small batch, which more would only slow down."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import torch

from layers.runtime.network import Network
from trainer.data.rows import Indices
from trainer.dataset.sampler import Sampler
from trainer.job.threads import TYPICAL_LENGTH, choose_threads

_are_pinned = ContextVar("are_pinned", default=False)
_choosers: WeakKeyDictionary[Network, Callable[[int], int]] = WeakKeyDictionary()
"""For each network, a function from batch size to thread count. It is cached, as a server calls it on every request."""


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads within the block.

    The count is set only if it differs, since setting it clears torch's cached kernels.
    """
    earlier = torch.get_num_threads()
    if count == earlier:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


@contextmanager
def pinned_threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads within the block, also for predicting, so that a run's results repeat exactly."""
    earlier, token = torch.get_num_threads(), _are_pinned.set(True)
    torch.set_num_threads(count)  # even if it is no change, since it also stops MKL from choosing its own
    try:
        yield
    finally:
        torch.set_num_threads(earlier)
        _are_pinned.reset(token)


def threads_for_samples(network: Network, sampler: Sampler, indices: Indices) -> AbstractContextManager[None]:
    """Lower torch's threads to as many as these samples can keep busy, unless they are pinned."""
    most = torch.get_num_threads()
    if most == 1 or _are_pinned.get():
        return nullcontext()
    if network not in _choosers:
        _choosers[network] = lru_cache(partial(choose_threads, network.graph))
    steps = sampler.steps(indices)
    typical_samples = 0 if steps is None else int(steps.sum()) // TYPICAL_LENGTH
    return torch_threads(min(_choosers[network](max(len(indices), typical_samples)), most))
