"""The weighted mean of several models' predictions. It serves both an ensemble and `predict` with several models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from layers.errors import InputError
from layers.tasks.base import Task
from trainer.data.rows import Array, Indices, Split
from trainer.inference.predictor import Chunk, Predictor
from trainer.tasks.base import Evaluator
from trainer.tasks.merging import align_labels


class AveragingPredictor(Predictor):
    """Predicts the weighted mean of what its `members` predict, in the user's terms.

    Each member holds the samples of `split` in its own encoding. The entries of a chunk are the mean predictions, and
    its losses are the mean of the members' own. `network` is that of the first member.
    """

    def __init__(
        self,
        split: Split,
        members: Sequence[Predictor],
        shares: Sequence[float],
        evaluators: Mapping[str, Evaluator[Task]],
    ) -> None:
        super().__init__(members[0].network, split)
        self.members = members
        self.shares = np.divide(shares, sum(shares)).tolist()
        self.evaluators = dict(evaluators)

    def infer(self, indices: Indices) -> Chunk:
        return self._average(indices, lambda member: member.infer(indices))

    def constant(self, indices: Indices) -> Chunk:
        return self._average(indices, lambda member: member.constant(indices))

    def values(self, chunk: Chunk, target: str) -> Array:
        return chunk.entries[target].numpy()

    def _average(self, indices: Indices, predict: Callable[[Predictor], Chunk]) -> Chunk:
        samples = replace(self._take_targets(indices), precedents=None)
        values: dict[str, Array] = {}
        losses: dict[str, Array] = {}
        for member, share in zip(self.members, self.shares, strict=True):
            chunk = predict(member)
            for name, evaluator in self.evaluators.items():
                labels = member.evaluators[name].task.target.labels, evaluator.task.target.labels
                own = align_labels(member.values(chunk, name), *labels)
                if name in values and own.shape != values[name].shape:
                    raise make_mismatch_error()
                values[name] = values.get(name, 0) + share * own
                if name in samples.targets:
                    losses[name] = losses.get(name, 0) + share * member.losses(chunk, name)
        return Chunk(samples, {name: torch.from_numpy(each) for name, each in values.items()}, losses=losses)


def make_mismatch_error() -> InputError:
    return InputError("the models cut this data into different samples", fix="average models of one kind")
