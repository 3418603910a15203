"""Scoring folds in the order of time, so that nothing is tuned on the rows that it is scored on, or on later ones."""

from collections import defaultdict

from layers.runtime.network import Network
from trainer.data.rows import Array, Split
from trainer.evaluation.scoring import Evaluation, collect_predictions, get_sample_weights
from trainer.evaluation.tuning import forget_tuning, predict_for_tuning
from trainer.inference.predictor import Predictor
from trainer.scores.metrics import Predictions, Scores
from trainer.tasks.evaluator_abilities import TunesStatistics
from trainer.tasks.result import EvaluationResult


class FoldsInOrder:
    """Scores one fold after another, each with its heads tuned on the folds before it, and pools their predictions."""

    def __init__(self) -> None:
        self.pooled: dict[str, EvaluationResult] = {}
        self.pooled_baseline: dict[str, EvaluationResult] = {}
        self.earlier: defaultdict[str, list[tuple[Predictions, Array]]] = defaultdict(list)
        """For each target that is tuned, the untuned predictions for the folds so far."""

    def score_next(self, network: Network, split: Split) -> tuple[Scores, Scores]:
        """Give the scores of the next fold's network on its held-out rows, and those of the baseline."""
        for target in network.graph.targets:
            self._tune_on_earlier(network, split, target)
        own, plain = Evaluation(Predictor(network, split)), Evaluation(Predictor(network, split))
        self.pooled = self.pooled or Evaluation(Predictor(network, split), "report").results
        self.pooled_baseline = self.pooled_baseline or Evaluation(Predictor(network, split)).results
        predictor = own.predictor
        for indices in predictor.chunk_indices():
            chunk, constant = predictor.infer(indices), predictor.constant(indices)
            weights = get_sample_weights(chunk.samples)
            for target, evaluator in predictor.evaluators.items():
                batch = collect_predictions(chunk, target, predictor)
                baseline = evaluator.baseline(collect_predictions(constant, target, predictor))
                for results in (own.results, self.pooled):
                    results[target].add(batch, weights)
                for results in (plain.results, self.pooled_baseline):
                    results[target].add(baseline, weights)
        return own.scores, plain.scores

    def _tune_on_earlier(self, network: Network, split: Split, target: str) -> None:
        forget_tuning(network, Predictor(network, split), target)
        untuned = Predictor(network, split)
        evaluator = untuned.evaluators[target]
        if isinstance(evaluator, TunesStatistics) and evaluator.tuned_statistics:
            batches = list(predict_for_tuning(untuned, target))
            if self.earlier[target]:
                network.load_weights(
                    untuned.outputs[target].node.name, **evaluator.tune(self.earlier[target])
                )
            self.earlier[target] += batches
