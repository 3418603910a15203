"""An ensemble: networks that one checkpoint holds, whose predictions are averaged."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layers.runtime.network import Network
from layers.tasks.base import Task
from trainer.data.rows import Samples, Split
from trainer.dataset.encoding import Encoding
from trainer.inference.averaging import AveragingPredictor
from trainer.inference.predictor import Predictor
from trainer.tasks.base import Evaluator
from trainer.tasks.merging import average_statistics, relabel_evaluator


class Member(NamedTuple):
    """One network of a model, with its weight in the mean."""

    network: Network
    encoding: Encoding
    share: float


@dataclass(frozen=True)
class NetworkEnsemble:
    """Networks that predict the same targets from the same rows, each with an encoding of its own."""

    encoding: Encoding
    """The encoding of the whole, whose `members` hold those of the networks."""
    members: Sequence[Member]
    tuned: Mapping[str, Mapping[str, float | list[float]]]
    """By target, the statistics that were chosen for the mean, such as a threshold."""

    @cached_property
    def evaluators(self) -> dict[str, Evaluator[Task]]:
        """Each target's evaluator. It has the first member's task, and all the labels that any member knows."""
        empty = Split.whole(Samples(0, {}))
        own = [Predictor(member.network, empty).evaluators for member in self.members]
        evaluators = {}
        for name, target in self.encoding.target_signatures().items():
            first, *others = (relabel_evaluator(each[name], target) for each in own)
            merged = average_statistics(first, [each for each in others if each.task == first.task])
            tuned = {key: np.array(values) for key, values in self.tuned.get(name, {}).items()}
            merged.statistics = {**merged.statistics, **tuned}
            evaluators[name] = merged
        return evaluators

    @cached_property
    def _places(self) -> list[int]:
        return [self.encoding.members.index(member.encoding) for member in self.members]

    def split_by_member(self, split: Split) -> list[Split]:
        """Give the samples of a split as each member's network takes them."""
        return [Split(split.samples.members[place], split.rows) for place in self._places]

    def predictor(self, split: Split, among: Sequence[int] | None = None) -> Predictor:
        """Make the predictor of the mean: of all the members, or of those at the indices `among`."""
        chosen = range(len(self.members)) if among is None else among
        splits = self.split_by_member(split)
        return AveragingPredictor(
            split,
            [Predictor(self.members[at].network, splits[at]) for at in chosen],
            [self.members[at].share for at in chosen],
            {name: copy.copy(each) for name, each in self.evaluators.items()},
        )
