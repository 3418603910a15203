"""Several models side by side, with intervals from resamples that they share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from trainer.scores.bootstrap import ConfidenceInterval, Draws, bootstrap, compute_interval
from trainer.scores.metrics import Scores
from trainer.tasks.result import EvaluationResult


@dataclass(frozen=True)
class ComparedModel:
    """One model's results by target, with what is needed to set it beside other models."""

    name: str
    results: Mapping[str, EvaluationResult]
    baseline: Scores
    data: str
    """The rows that the model was scored on, in words."""
    rows: Hashable
    """A key that is equal for two models only if they were scored on the same rows."""
    networks: int = 1
    """How many networks the model averages. Its loss is the mean of theirs, and so not like that of one network.

    A model without a network has no loss.
    """


@dataclass(frozen=True)
class Estimate:
    """A score with its confidence interval, if it has one."""

    value: float
    interval: ConfidenceInterval | None


@dataclass(frozen=True)
class ModelScores:
    """The scores of one model on one target, in a comparison of models."""

    model: str
    metrics: dict[str, Estimate]
    differences: dict[str, Estimate]
    """Each metric minus the first model's. Empty unless both models were scored on the same rows."""


@dataclass(frozen=True)
class TargetComparison:
    """The scores of all the compared models that predict one target, in the order in which they were given."""

    headline: str
    models: list[ModelScores]
    baseline: dict[str, float]
    """The baseline's scores on the rows of the first model."""
    losses_differ: bool
    """Whether the models define their losses differently, in which case the loss is left out of their scores."""

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.models for name in each.metrics))


def compare(models: Sequence[ComparedModel]) -> dict[str, TargetComparison]:
    """Set the models' scores side by side, for each target that any of them predicts."""
    targets = dict.fromkeys(target for model in models for target in model.results)
    return {name: _compare(name, [each for each in models if name in each.results]) for name in targets}


def _compare(target: str, models: Sequence[ComparedModel]) -> TargetComparison:
    results = [model.results[target] for model in models]
    draws = [bootstrap(result.samples, result.score_resamples) for result in results]
    losses = {
        (each.results[target].evaluator.loss_definition(), each.networks > 1)
        for each in models
        if each.networks
    }
    losses_differ = len(losses) > 1
    compares_losses = not losses_differ and all(each.networks for each in models)
    own_metrics = [metric.name for metric in results[0].metrics[1:]]
    headline = next((name for name in own_metrics if all(name in each for each in draws)), own_metrics[0])

    def estimate_scores(model: ComparedModel, own: Draws) -> ModelScores:
        scores, first = model.results[target].scores, results[0].scores
        comparable = [name for name in scores if name != "loss" or compares_losses]
        is_paired = model is not models[0] and model.rows == models[0].rows
        paired = [name for name in comparable if is_paired and name in first]
        return ModelScores(
            model.name,
            {name: Estimate(scores[name], compute_interval(own[name])) for name in comparable},
            {
                name: Estimate(scores[name] - first[name], compute_interval(own[name] - draws[0][name]))
                for name in paired
            },
        )

    return TargetComparison(
        headline, list(map(estimate_scores, models, draws)), models[0].baseline[target], losses_differ
    )
