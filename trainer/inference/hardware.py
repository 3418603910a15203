"""The device on which a network runs, and the settings of the process that make training fast."""

import ctypes
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from layers.errors import InputError
from layers.graph import Graph
from layers.runtime.network import Network
from layers.runtime.precision import true_float32
from trainer.config.run import TrainConfig
from trainer.inference.threads import pinned_threads
from trainer.turns import TORCH_STATE

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
OMP_PAUSE_SOFT = 1
KEPT_BYTES = 1 << 30
MOST_BEFORE_GLIBC_2_35 = 32 << 20


def make_network(graph: Graph, train: TrainConfig, local_rank: int = 0) -> Network:
    """Build a network whose first weights follow from `train.seed`. The caller's random state is left alone."""
    with TORCH_STATE, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(train.seed)
        network = Network(
            graph,
            torch.float64 if train.precision == "64" else torch.float32,
            _choose_device(train, local_rank),
        )
    network.environment.trace_level = train.trace_level
    network.environment.track_gap_nans = train.track_gap_nans
    return network


def uses_cpu(train: TrainConfig) -> bool:
    return train.accelerator == "cpu" or (train.accelerator == "auto" and not torch.cuda.is_available())


def _choose_device(train: TrainConfig, local_rank: int) -> torch.device:
    key = ("train", "accelerator")
    if uses_cpu(train):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device", fix="use `auto` or `cpu`", key=key)
    if (found := torch.cuda.device_count()) < max(train.devices, local_rank + 1):
        fix = "use fewer, or `train.accelerator: cpu`"
        raise InputError(f"torch finds only {found} CUDA devices", fix=fix, key=("train", "devices"))
    device = torch.device("cuda", local_rank)
    try:  # torch also calls a GPU available that is too old for its kernels
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        problem = f"torch cannot run on the GPU: {str(error).splitlines()[0]}"
        if train.accelerator == "cuda":
            raise InputError(problem, fix="install a build of torch for it, or use `cpu`", key=key) from None
        logging.getLogger("stackfit").warning("%s; the CPU is used", problem)
        return torch.device("cpu")
    return device


@contextmanager
def tuned_for_training(threads: int) -> Iterator[None]:
    """Within the block, use `threads` threads and true float32, and flush denormal numbers to zero.

    Adam's averages decay into denormal numbers, with which arithmetic is many times slower.
    """
    _keep_freed_memory()
    was_flushing = sys.float_info.min / 2 == 0
    _flush_denormals(True)
    try:
        with TORCH_STATE, pinned_threads(threads), true_float32():
            yield
    finally:
        _flush_denormals(was_flushing)


def _flush_denormals(flush: bool) -> None:
    """Switch the flushing of denormal numbers on or off, in the calling thread and in torch's workers.

    GNU OpenMP's workers keep the mode that they began with, so they are ended, and the next parallel kernel starts
    new ones. The OpenMP runtimes of macOS and Windows pass the mode on by themselves.
    """
    torch.set_flush_denormal(flush)
    if sys.platform == "linux" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(OMP_PAUSE_SOFT)


def _keep_freed_memory() -> None:
    """Make glibc keep freed memory, so that each training step does not page-fault its tensors in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, KEPT_BYTES) or mallopt(M_MMAP_THRESHOLD, MOST_BEFORE_GLIBC_2_35):
            mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
