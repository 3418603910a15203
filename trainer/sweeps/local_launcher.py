"""The default launcher: warm worker processes on this machine, which share out its cores or GPUs."""

import os
import queue
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from trainer.processes import Child, TrustedCode, count_usable_cores
from trainer.sweeps.record import Rivals, has_ended, record_failure

SIGNAL_SPREAD = 1.0
"""Seconds to wait after a worker dies, in case the signal that killed it is also on its way to the sweep."""


class TrialRun(NamedTuple):
    """One run for a worker to train: its folder, its whole config, and the trials that may prune it."""

    folder: Path
    config: dict[str, Any]
    rivals: Rivals | None = None

    def as_message(self) -> dict[str, Any]:
        rivals = self.rivals.to_dict() if self.rivals else None
        return {"folder": str(self.folder.absolute()), "config": self.config, "rivals": rivals}


class Launcher(Protocol):
    """Trains a sweep's runs somewhere: in local processes, or through a Hydra plug-in."""

    def run(self, runs: Sequence[TrialRun]) -> Iterator[TrialRun]:
        """Train `runs`, and yield each once its folder records that it finished or failed."""

    def close(self) -> None:
        """Stop the runs that are still training, and wait until they have saved."""


class Worker:
    """A process that trains one run at a time, and is started again if a run kills it."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = environment
        self.child = Child("trainer.sweeps.worker", environment)
        self.dismissed = threading.Event()

    def run(self, run: TrialRun, trusted: TrustedCode | None = None) -> None:
        """Train one run and wait for its end. If the process dies, record that as the run's failure."""
        if self.dismissed.is_set():
            return
        if not self.child.is_alive:
            self.child = Child("trainer.sweeps.worker", self.environment)
        self.child.send(run.as_message(), trusted)
        try:
            self.child.receive()
        except ChildProcessError as error:
            # A scheduler that stops the whole sweep may reach the worker first. Then the run is not lost.
            if not self.dismissed.wait(SIGNAL_SPREAD) and not has_ended(run.folder):
                record_failure(run.folder, str(error))

    def dismiss(self) -> None:
        self.dismissed.set()
        self.child.dismiss()


class LocalLauncher:
    def __init__(self, size: int, gpu_shares: Sequence[str]) -> None:
        shares = [{"CUDA_VISIBLE_DEVICES": share} for share in gpu_shares] or [{}]
        self.workers = [Worker(shares[index % len(shares)]) for index in range(size)]
        self._idle = queue.SimpleQueue[Worker]()
        for worker in self.workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)

    def run(self, runs: Sequence[TrialRun]) -> Iterator[TrialRun]:
        trusted = TrustedCode.here()  # the pool's threads are allowed nothing
        for future in as_completed([self._threads.submit(self._run_one, run, trusted) for run in runs]):
            yield future.result()

    def _run_one(self, run: TrialRun, trusted: TrustedCode) -> TrialRun:
        worker = self._idle.get()
        try:
            worker.run(run, trusted)
        finally:
            self._idle.put(worker)
        return run

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers:
            worker.dismiss()
        for worker in self.workers:
            worker.child.wait()


def share_out_gpus(accelerator: str, devices: int) -> list[str]:
    """Divide the visible GPUs into groups of `devices`, each as a value for `CUDA_VISIBLE_DEVICES`.

    Torch is imported only on a machine that has an NVIDIA driver.
    """
    if accelerator == "cpu" or shutil.which("nvidia-smi") is None:
        return []
    import torch

    count = torch.cuda.device_count()
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    return [",".join(names[start : start + devices]) for start in range(0, count - devices + 1, devices)]


def choose_worker_count(accelerator: str, devices: int) -> int:
    """Choose how many runs train at once: the number of GPUs, or without any of cores, divided by `devices`."""
    return len(share_out_gpus(accelerator, devices)) or max(count_usable_cores() // devices, 1)
