"""Lightning's `LearningRateFinder`, on which `Tuner.lr_find` stands too, adapted to a run's module."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import BatchSizeFinder, LearningRateFinder
from pytorch_lightning.utilities.parsing import lightning_setattr

from layers.errors import InputError
from trainer.training.callbacks import RunCallback, training_threads

if TYPE_CHECKING:
    from trainer.training.module import NetworkModule

STRETCHES = 10


def adapt_finders(callbacks: Iterable[pl.Callback]) -> None:
    """Route each search for a learning rate through `_search`, and refuse a search for a batch size.

    Lightning has no hook around a search, so the finder's own method is wrapped.
    """
    for callback in callbacks:
        if isinstance(callback, BatchSizeFinder):
            raise InputError(
                "Lightning cannot search for the batch size, since the run's steps, schedule and defaults "
                "follow from it before the fit begins",
                fix="set `train.batch_size`, or compare several with `-m train.batch_size=64,256,1024`",
                key=("callbacks",),
            )
        if isinstance(callback, LearningRateFinder):
            vars(callback)["lr_find"] = partial(_search, callback)


def _search(finder: LearningRateFinder, trainer: pl.Trainer, pl_module: "NetworkModule") -> None:
    """Run a finder's search and use its result, unless the run is resuming, and so has its rate already."""
    search = partial(type(finder).lr_find, finder, trainer, pl_module)
    if not hasattr(pl_module, "searching"):  # the finder has moved on to a module of the user's
        search()
        return
    if pl_module.is_resuming:
        return
    finder.optimal_lr = None
    threads = training_threads(pl_module, pl_module.data.job, trainer.num_devices)
    try:
        with threads, pl_module.searching(), _only_measuring(finder, trainer):
            search()
    finally:  # `Tuner` ends its fit with an exception
        _use_result(finder, trainer, pl_module)


@contextmanager
def _only_measuring(finder: LearningRateFinder, trainer: Any) -> Iterator[None]:
    """Within the block, a finder takes all its steps however few epochs the run has, and sets no rate.

    It would give every group the same one, whatever the schedule and `lr_scale` say. The trainer's callbacks return
    after an error too.
    """
    earlier = finder._update_attr, trainer.fit_loop.max_epochs, trainer.callbacks
    finder._update_attr, trainer.fit_loop.max_epochs = False, -1
    try:
        yield
    finally:
        finder._update_attr, trainer.fit_loop.max_epochs, trainer.callbacks = earlier


def set_up_search_loop(trainer: pl.Trainer) -> None:
    """Adjust the loop that a finder has just started. The finder undoes these changes when it ends."""
    loop, trainer.limit_val_batches = trainer.fit_loop.epoch_loop, 0
    # After an epoch, Lightning would go on resuming at that epoch's end, and never take a step.
    loop.restarting = trainer.fit_loop._resuming_from_checkpoint = False
    # It smooths the losses, and watches them for divergence, as if every search began at step 0.
    loop.max_steps -= loop.global_step
    loop.automatic_optimization.optim_progress.optimizer.step.total.reset()


def _use_result(finder: LearningRateFinder, trainer: Any, module: "NetworkModule") -> None:
    if (result := finder.optimal_lr) is None:
        return
    vars(result)["suggestion"] = partial(_suggest_rate, result)
    rate = result.suggestion() if finder._update_attr else None
    if rate is not None:
        lightning_setattr(module, finder._attr_name or "lr", rate)
    for callback in trainer.callbacks:
        if isinstance(callback, RunCallback):
            callback.after_rate_search(trainer, module, rate)


def _suggest_rate(result: Any, skip_begin: int = 10, skip_end: int = 1) -> float | None:
    """Stand in for the `suggestion` of a search's result, and note the place of the rate for its `plot`.

    Lightning divides each change of the loss by that of the rate, so the noise at the smallest rates always wins.
    """
    losses = result.results["loss"]
    fall = find_steepest_fall(losses[skip_begin : len(losses) - skip_end])
    result._optimal_idx = None if fall is None else skip_begin + fall
    return None if fall is None else float(result.results["lr"][skip_begin + fall])


def find_steepest_fall(losses: Sequence[float]) -> int | None:
    """Find where the losses fall most within a tenth of the steps, or give `None` if they never fall.

    Smoothed losses lag behind their rates, so the answer is the start of that stretch.

    >>> find_steepest_fall([5, 4.9, 5, 4, 2, 1.5, 9, float("nan")])
    3
    """
    span = max(len(losses) // STRETCHES, 1)
    falls = [
        (before - after, index)
        for index, (before, after) in enumerate(zip(losses, losses[span:], strict=False))
        if after < before
    ]
    return max(falls)[1] if falls else None
