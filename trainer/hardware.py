"""Where a network runs, and on how many threads."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from layers.errors import InputError
from layers.graph import Graph
from layers.runtime.network import Network
from trainer.config.run import TrainConfig

ONE_THREAD_BELOW = 10_000_000
"""Multiplications in a forward pass. For fewer, sharing out the work costs more than it saves."""
TYPICAL_LENGTH = 16


def make_network(graph: Graph, train: TrainConfig) -> Network:
    """Its first weights follow from `train.seed`, and the caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(train.seed)
        network = Network(graph, torch.float64 if train.precision == "64" else torch.float32, _device(train))
    network.environment.trace_level = train.trace_level
    network.environment.track_gap_nans = train.track_gap_nans
    return network


def _device(train: TrainConfig) -> torch.device:
    if train.accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if train.accelerator == "cuda":
        raise InputError(
            "torch finds no CUDA device", fix="use `auto` or `cpu`", key=("train", "accelerator")
        )
    return torch.device("cpu")


def suitable_threads(graph: Graph, batch_size: int) -> int:
    """Decided by size and never by timing, because the thread count can change the last bits of a result."""
    work = 0
    for node in graph:
        positions = node.shape[1:] if len(node.shape) > 2 else node.shape[:-1]
        work += node.parameter_count * math.prod(size or TYPICAL_LENGTH for size in positions)
    return 1 if work * batch_size < ONE_THREAD_BELOW else torch.get_num_threads()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)
