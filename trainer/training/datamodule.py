"""A job's data, as the batches that the module's steps take."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import pytorch_lightning as pl
import torch

from layers.kinds.boundary.spec import scored_layers
from layers.runtime.batch import Batch
from trainer.data.rows import Indices, Samples, Split
from trainer.dataset.sampler import cut, sampler_for
from trainer.inference.predictor import chunk_indices, make_batch, take_for_scoring
from trainer.job import Job
from trainer.job.balance import BalancedDraw, find_balanced_target

HOST = torch.device("cpu")


class TrainingBatch:
    """This process's share of the data for one optimizer step.

    It is not a dataclass, because Lightning would take a dataclass apart.
    """

    def __init__(self, number: int, minibatches: list[Batch], whole: Batch) -> None:
        self.number = number
        """The step's number in the run, from 0, which seeds its dropout and augmentation."""
        self.minibatches = minibatches
        """This process's samples: one batch, unless `train.accumulate` asks for more."""
        self.whole = whole
        """A batch with the step's targets from all processes, used to compute the denominator of the mean loss."""

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        return type(self)(
            self.number, [batch.to(device) for batch in self.minibatches], self.whole.to(device)
        )


class InferenceBatch:
    """A batch of held-out samples, with what scoring them needs."""

    def __init__(self, batch: Batch, samples: Samples, split: Split) -> None:
        self.batch = batch
        self.samples = samples
        """The batch's samples as arrays, without the inputs that scoring does not need."""
        self.split = split

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        return type(self)(self.batch.to(device), self.samples, self.split)


class DataModule(pl.LightningDataModule):
    """A job's data for Lightning. Each process takes its share of every training batch, and scores every held-out
    row.
    """

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.use(job)
        self.epoch = 0
        self.taken = 0
        """The batches of `epoch` that have been handed out. They can outnumber the optimizer's steps, since a
        `Trainer` may accumulate gradients."""

    def use(self, job: Job) -> None:
        self.job = job
        self.sampler = job.dataset.sampler
        self._balanced = find_balanced_target(job.graph)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.epoch = self.taken = 0

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "taken": self.taken}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epoch, self.taken = state_dict["epoch"], state_dict["taken"]

    def train_dataloader(self) -> "TrainingLoader":
        return TrainingLoader(self)

    def val_dataloader(self) -> "InferenceLoader | list[Any]":
        return self._make_loader("validation")

    def test_dataloader(self) -> "InferenceLoader | list[Any]":
        """Load the test rows, or the validation rows if there are no test rows, as `stackfit evaluate` does."""
        return self._make_loader("test" if "test" in self.job.dataset.splits else "validation")

    def predict_dataloader(self) -> "InferenceLoader | list[Any]":
        return self.test_dataloader()

    def _make_loader(self, name: str) -> "InferenceLoader | list[Any]":
        split = self.job.dataset.splits.get(name)
        return [] if split is None else InferenceLoader(split, self.job)

    def steps(self) -> list[Indices]:
        """The indices of the samples of each step of the current epoch."""
        train, number = self.job.config.train, self.epoch + 1
        sampler = self.sampler.narrow_to_epoch(train.seed, number)
        draw = None if self._balanced is None else BalancedDraw(sampler.split, self._balanced)
        return sampler.epoch(self.job.batch_size * train.accumulate, train.seed, number, draw)

    def remaining_steps(self) -> list[Indices]:
        """Move to the trainer's epoch, and give its steps that are still to come: all, unless it resumes in the
        middle.
        """
        if self.trainer is None:
            self.taken = 0
        elif self.trainer.current_epoch != self.epoch:
            self.epoch, self.taken = self.trainer.current_epoch, 0
        return self.steps()[self.taken :]

    def samples_taken(self) -> int:
        """How many samples of the current epoch have been handed out, over all processes."""
        if self.taken == self.job.steps_per_epoch:
            return self.sampler.epoch_size
        return sum(map(len, self.steps()[: self.taken]))

    def cut_own_parts(self, step: Indices) -> list[Indices]:
        """The indices of this process's minibatches, among the samples of one step."""
        rank, count = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        return [run[rank::count] for run in cut(step, self.job.batch_size) if len(run) > rank]

    def hand_out(self, step: Indices, minibatches: list[Batch], device: torch.device) -> TrainingBatch:
        """Wrap this process's minibatches of a step as a `TrainingBatch`, and count the step as taken."""
        is_whole = bool(minibatches) and minibatches[0].size == len(step)
        whole = minibatches[0] if is_whole else make_batch(self.sampler.take(step, inputs=()), device)
        self.taken += 1
        return TrainingBatch(self.epoch * self.job.steps_per_epoch + self.taken - 1, minibatches, whole)


class TrainingLoader:
    def __init__(self, data: DataModule) -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.job.steps_per_epoch

    def __iter__(self) -> Iterator[TrainingBatch]:
        data = self.data
        for step in data.remaining_steps():
            minibatches = [make_batch(data.sampler.take(part), HOST) for part in data.cut_own_parts(step)]
            yield data.hand_out(step, minibatches, HOST)

    def state_dict(self) -> dict[str, Any]:
        """The place in the epoch. This method tells Lightning that the loader can resume in mid-epoch."""
        return self.data.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.data.load_state_dict(state_dict)


class InferenceLoader:
    def __init__(self, split: Split, job: Job) -> None:
        self.split = split
        self.graph = job.graph
        sampler = sampler_for(split)  # as an attribute, Lightning would take it for one of torch's
        chunks = chunk_indices(sampler, [layer.task for layer in scored_layers(job.graph).values()])
        self.runs: Sequence[Indices] = [run for chunk in chunks for run in sampler.batches(chunk)]

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[InferenceBatch]:
        sampler = sampler_for(self.split)
        for run in self.runs:
            scored = take_for_scoring(sampler, run, self.graph)
            yield InferenceBatch(make_batch(sampler.take(run), HOST), scored, sampler.split)
