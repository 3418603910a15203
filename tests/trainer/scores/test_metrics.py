"""Every task's metrics against scikit-learn's, whatever the batches, the weights and the resamples."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from layers.graph import Target
from layers.tasks.loss import Loss, choose_task
from trainer.data.rows import Ragged, Samples, values_of
from trainer.evaluation.scoring import pair_with_truth
from trainer.scores import classification, ranking
from trainer.scores.bootstrap import bootstrap, compute_interval, draw_resamples
from trainer.tasks.base import evaluator_for
from trainer.tasks.result import EvaluationResult

SAMPLES = 60


@dataclass
class Case:
    target: Target
    values: np.ndarray | Ragged
    truth: np.ndarray | Ragged
    labels: tuple = ()
    loss: str | None = None

    def result(self, rows=None, weights=None, batches=1):
        rows = np.arange(len(self.truth)) if rows is None else rows
        weights = np.ones(len(rows)) if weights is None else weights
        evaluator = evaluator_for("y", choose_task("y", self.target, Loss(type=self.loss), None))
        result = EvaluationResult(evaluator, self.labels or self.target.labels, len(rows), "scores")
        for part, own in zip(np.array_split(rows, batches), np.array_split(weights, batches), strict=True):
            samples, values = Samples(len(part), {}, {"y": self.truth[part]}), values_of(self.values[part])
            no_losses = np.full((len(values), 2), np.nan)
            result.add(
                pair_with_truth(evaluator, samples, values, values_of(self.truth[part]), no_losses), own
            )
        return result


def classes(count, samples=SAMPLES, unseen=0):
    random, labels = np.random.default_rng(count), tuple(f"c{index}" for index in range(count + unseen))
    votes = random.integers(1, 5, (samples, count))  # few values, so there are ties
    truth = random.permutation(np.arange(samples) % len(labels))
    return Case(Target("classes", labels[:count]), votes / votes.sum(1, keepdims=True), truth, labels)


def tags():
    random, labels = np.random.default_rng(0), ("B-x", "B-y", "I-x", "O")
    lengths = random.integers(0, 6, SAMPLES)
    values, truth = random.dirichlet(np.ones(4), lengths.sum()), random.integers(4, size=lengths.sum())
    return Case(Target("classes", labels, timeline="words"), Ragged(values, lengths), Ragged(truth, lengths))


def numbers(*shape):
    random = np.random.default_rng(0)
    truth = random.normal(1e6, 1, (SAMPLES, *shape)) * (1 + np.arange(np.prod(shape)).reshape(shape))
    return Case(
        Target("vector" if shape else "number", shape=shape), truth + random.normal(size=truth.shape), truth
    )


def quantiles():
    values, truth = np.sort(np.random.default_rng(0).normal(size=(SAMPLES, 3))), np.linspace(-1, 1, SAMPLES)
    return Case(Target("number"), values, truth, loss="quantile")


def label_sets():
    random = np.random.default_rng(0)
    return Case(
        Target("labels", ("a", "b", "c")),
        random.random((SAMPLES, 3)).round(1),
        random.random((SAMPLES, 3)) < 0.4,
    )


CASES = {
    "two classes": classes(2),
    "six classes": classes(6),
    "an unseen class": classes(2, unseen=1),
    "tags": tags(),
    "number": numbers(),
    "vector": numbers(3),
    "quantiles": quantiles(),
    "labels": label_sets(),
}
WEIGHTS = np.random.default_rng(1).uniform(0, 3, SAMPLES)
WEIGHTED = {"sample_weight": WEIGHTS}


@pytest.mark.parametrize("count", [2, 3, 6])
def test_class_metrics_agree_with_scikit_learn(count):
    case = classes(count)
    truth, chosen, ranked = (
        case.truth,
        case.values.argmax(1),
        case.values[:, 1] if count == 2 else case.values,
    )
    assert case.result(weights=WEIGHTS).scores == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, chosen, **WEIGHTED),
            "f1_macro": sk.f1_score(truth, chosen, average="macro", **WEIGHTED),
            "auc": sk.roc_auc_score(truth, ranked, multi_class="ovr", **WEIGHTED),
            "average_precision": sk.average_precision_score(truth, ranked, **WEIGHTED),
            "balanced_accuracy": sk.balanced_accuracy_score(truth, chosen, **WEIGHTED),
            "log_loss": sk.log_loss(truth, case.values, **WEIGHTED),
        }
    )


def test_label_metrics_agree_with_scikit_learn():
    case = label_sets()
    truth, chosen = case.truth, case.values >= 0.5
    assert case.result(weights=WEIGHTS).scores == pytest.approx(
        {
            "f1_micro": sk.f1_score(truth, chosen, average="micro", **WEIGHTED),
            "f1_macro": sk.f1_score(truth, chosen, average="macro", **WEIGHTED),
            "average_precision": sk.average_precision_score(truth, case.values, **WEIGHTED),
            "accuracy": sk.accuracy_score(truth, chosen, **WEIGHTED),
        }
    )


@pytest.mark.parametrize("shape", [(), (3,)])
def test_regression_metrics_agree_with_scikit_learn(shape):
    case = numbers(*shape)
    assert case.result(weights=WEIGHTS).scores == pytest.approx(
        {
            "rmse": sk.mean_squared_error(case.truth, case.values, **WEIGHTED) ** 0.5,
            "mae": sk.mean_absolute_error(case.truth, case.values, **WEIGHTED),
            "r2": sk.r2_score(case.truth, case.values, multioutput="variance_weighted", **WEIGHTED),
        }
    )


def test_quantile_metrics_agree_with_scikit_learn():
    case = quantiles()
    (low, median, high), scores = case.values.T, case.result(weights=WEIGHTS).scores
    pairs = zip((low, median, high), (0.1, 0.5, 0.9), strict=True)
    pinball = [sk.mean_pinball_loss(case.truth, each, alpha=level, **WEIGHTED) for each, level in pairs]
    assert scores["pinball"] == pytest.approx(np.mean(pinball))
    assert scores["coverage"] == pytest.approx(
        np.average((low <= case.truth) & (case.truth <= high), 0, WEIGHTS)
    )
    assert scores["mae"] == pytest.approx(sk.mean_absolute_error(case.truth, median, **WEIGHTED))


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=8)
@given(batches=st.integers(1, 20), seed=st.integers(0, 100))
def test_whole_weights_in_any_batches_give_the_scores_of_repeated_rows(name, batches, seed):
    case, counts = CASES[name], np.random.default_rng(seed).integers(0, 4, SAMPLES)
    repeated = case.result(np.repeat(np.arange(SAMPLES), counts)).scores
    assert case.result(weights=counts.astype(float), batches=batches).scores == pytest.approx(repeated)


@pytest.mark.parametrize("name", CASES)
def test_each_draw_equals_the_metrics_of_its_resampled_rows(name):
    case = CASES[name]
    draws = bootstrap(SAMPLES, case.result().score_resamples)
    for index, counts in enumerate(islice(next(draw_resamples(SAMPLES)).T, 5)):
        expected = case.result(np.repeat(np.arange(SAMPLES), counts.astype(int))).scores
        assert {name: draws[name][index] for name in expected} == pytest.approx(expected)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    low, high = compute_interval(
        bootstrap(2500, classes(2, samples=2500).result().score_resamples)["accuracy"]
    )
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 50, rel=0.1)


def test_a_perfect_model_scores_one_when_a_class_is_absent():
    truth = np.array([1, 2, 2])
    scores = Case(Target("classes", ("a", "b", "c")), np.eye(3)[truth], truth).result().scores
    assert scores.pop("log_loss") == 0
    assert set(scores.values()) == {1.0}


def test_an_undefined_metric_is_left_out():
    assert "auc" not in Case(Target("classes", ("a", "b")), np.eye(2), np.array([0, 0])).result().scores
    assert "r2" not in Case(Target("number"), np.array([1.0, 2.0]), np.array([1.0, 1.0])).result().scores


def test_with_many_classes_a_share_of_the_negatives_gives_nearly_the_same_auc(monkeypatch):
    case = classes(40, samples=2000)
    case.values[np.arange(2000), case.truth] *= 1.3
    exact = case.result().scores
    monkeypatch.setattr(ranking, "KEPT_VALUES", 0)
    monkeypatch.setattr(ranking, "KEPT_PER_SAMPLE", 10)
    thinned = case.result(batches=7).scores
    assert thinned["auc"] == case.result().scores["auc"] != exact["auc"]
    assert thinned["auc"] == pytest.approx(exact["auc"], abs=0.01)
    assert "average_precision" not in thinned


def test_counting_classes_for_a_few_resamples_at_a_time_changes_no_draw(monkeypatch):
    whole = bootstrap(SAMPLES, classes(5).result().score_resamples)
    monkeypatch.setattr(classification, "COUNTS_HELD", 35)
    in_pieces = bootstrap(SAMPLES, classes(5).result(batches=4).score_resamples)
    for name in ("f1_macro", "balanced_accuracy"):
        np.testing.assert_allclose(in_pieces[name], whole[name])
