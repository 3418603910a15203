"""A run's callbacks: those that set its threads, apply its limits and handle signals, and the user's own."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint

from layers.errors import InputError, filed_under
from trainer.config.run import RunConfig
from trainer.errors import Interrupted
from trainer.inference.hardware import tuned_for_training
from trainer.job import Job
from trainer.job.threads import choose_threads, count_allowed_threads
from trainer.training.progress import Stopwatch

if TYPE_CHECKING:
    from trainer.training.module import NetworkModule

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def own_callbacks(config: RunConfig) -> dict[str, pl.Callback]:
    """Build the callbacks that a run file names, by their keys."""
    built = {}
    for name, code in config.callbacks.items():
        if code is not None:
            with filed_under("callbacks", name):
                built[name] = code.build(f"callbacks.{name}")
                if not isinstance(built[name], pl.Callback):
                    fix = "name a subclass of `pytorch_lightning.Callback`, not one from the package `lightning`"
                    raise InputError(f"`{code.target}` made a {type(built[name]).__name__}", fix=fix)
    return built


@contextmanager
def training_threads(module: "NetworkModule", job: Job, sharing: int) -> Iterator[int]:
    """Within the block, use the run's threads, whose number it yields. `sharing` processes use this machine.

    Threads that spin while they wait lose most of their speed when another program takes a core. So where the native
    engine does most of the work, torch and BLAS get few.
    """
    network, given = module.network, module.config.train.threads
    has_native_steps = module.engine_choice(job).has_native_steps
    native = [node for node in network.graph if node.prefer[0] == "native"]
    threads = given or choose_threads(
        network.graph, job.batch_size, sharing, but=native, are_native=has_native_steps
    )
    network.environment.threads = given or min(count_allowed_threads(sharing), 2)
    has_two_ways = any(getattr(node.layer, "bidirectional", False) for node in native)
    with ExitStack() as stack:
        stack.enter_context(tuned_for_training(threads))
        if has_native_steps:
            from layers.native.blas import blas_threads

            stack.enter_context(blas_threads(threads))
            stack.enter_context(np.errstate(all="ignore"))  # what is not finite is found, and its layer named
        yield max(threads, network.environment.threads) if has_two_ways else threads


class TunedProcess(pl.Callback):
    """Sets the run's thread counts during a fit.

    Afterwards it also restores torch's random state, since each training step reseeds it.
    """

    def __init__(self) -> None:
        self._changes = ExitStack()

    def on_fit_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._changes.enter_context(training_threads(pl_module, pl_module.data.job, trainer.num_devices))
        self._changes.enter_context(torch.random.fork_rng(devices=[]))

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._changes.close()

    def on_exception(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException
    ) -> None:
        self._changes.close()


class RunCallback(Checkpoint):
    """The base of stackfit's callbacks, which are called after every optimizer step and every epoch.

    That holds even when one Lightning step contains many optimizer steps. The class extends `Checkpoint` because
    Lightning calls those last, after the module and the user's callbacks.
    """

    def after_step(self, trainer: pl.Trainer, module: "NetworkModule") -> None:
        pass

    def after_epoch(self, trainer: pl.Trainer, module: "NetworkModule") -> None:
        pass

    def after_rate_search(self, trainer: pl.Trainer, module: "NetworkModule", rate: float | None) -> None:
        """Hear that a `LearningRateFinder` has searched, and which rate it has set, if any."""

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if pl_module.automatic_optimization:
            self.after_step(trainer, pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self.after_epoch(trainer, pl_module)


class Limits(RunCallback):
    """Ends a run at the limits of its `train` section. An epoch that is cut short is still validated, and counts as
    one.
    """

    def __init__(self) -> None:
        self._stopwatch = Stopwatch()

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._stopwatch.lap()

    def after_step(self, trainer: pl.Trainer, module: "NetworkModule") -> None:
        train, progress = module.config.train, module.progress
        progress.elapsed_seconds += self._stopwatch.lap()
        is_late = train.max_time is not None and module.distributed.largest(
            progress.elapsed_seconds >= train.max_time
        )
        if is_late or progress.step == train.max_steps:
            trainer.should_stop = True

    def after_epoch(self, trainer: pl.Trainer, module: "NetworkModule") -> None:
        progress = module.progress
        progress.elapsed_seconds = module.distributed.gather(progress.elapsed_seconds)[0]
        reason = progress.reason_to_stop(module.config.train)
        progress.was_stopped = bool(module.distributed.largest(trainer.should_stop)) and reason is None
        trainer.should_stop = reason is not None or progress.was_stopped


class StopRequest(pl.Callback):
    """Records SIGINT or SIGTERM, so that the run can save and stop at the next point where it can resume exactly.

    A second Ctrl-C stops the run at once.
    """

    def __init__(self) -> None:
        self.signal_number = 0

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal_number == signal.SIGINT:
            raise Interrupted(number)
        self.signal_number = number
        if number == signal.SIGINT and not hasattr(sys, "ps1"):  # or it would end a notebook's kernel
            signal.signal(number, signal.SIG_DFL)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Within the block, record SIGINT and SIGTERM. This does nothing outside the main thread."""
        numbers = STOP_SIGNALS if _is_main_thread() else ()
        earlier = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Take SIGTERM back from the handler that Lightning has just installed, which would exit without saving."""
        if _is_main_thread():
            signal.signal(signal.SIGTERM, self._note)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
