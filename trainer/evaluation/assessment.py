"""One pass of a network over labelled rows, kept for all that is then said about it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from layers.runtime.network import Network
from layers.runtime.objective import Objective
from trainer.data.rows import Array, Split
from trainer.evaluation.scoring import infer, predictions, score
from trainer.scores.metrics import Scores, metrics
from trainer.scores.outcome import Outcome


@dataclass(frozen=True)
class Assessment:
    network: Network
    split: Split
    outcomes: dict[str, Outcome]
    scores: Scores

    @classmethod
    def of(cls, network: Network, split: Split) -> Self:
        outputs = infer(network, split)
        predicted = predictions(network, split, outputs)
        outcomes = {
            name: Outcome(target, predicted[name], split.target(name), split.samples.labels[name])
            for name, target in network.graph.targets.items()
        }
        return cls(network, split, outcomes, score(network, split, outputs))

    def usual_answer(self, target: str) -> Array:
        """What ignoring the inputs would predict: the classes' shares in training, or the training mean."""
        statistics, outcome = Objective(self.network).outputs[target].statistics, self.outcomes[target]
        answer = statistics["prior" if outcome.target.labels else "mean"].double().cpu().numpy()
        return np.broadcast_to(answer, outcome.predicted.shape)

    def baseline(self, target: str) -> dict[str, float]:
        """The metrics of always giving the usual answer."""
        outcome = self.outcomes[target]
        return metrics(outcome.target, self.usual_answer(target), outcome.truth, outcome.labels)
