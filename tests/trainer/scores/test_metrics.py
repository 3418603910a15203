import numpy as np
import pytest
from sklearn import metrics as sk

from layers.graph import Target
from trainer.scores.metrics import metrics


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_class_metrics_agree_with_scikit_learn(classes):
    random, labels = np.random.default_rng(classes), tuple("abcdef"[:classes])
    counts = random.integers(1, 5, (101, classes))  # few values, so there are ties
    probabilities, truth = counts / counts.sum(1, keepdims=True), random.integers(0, classes, 101)
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    assert metrics(Target(labels), probabilities, truth, labels) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, probabilities.argmax(1)),
            "f1_macro": sk.f1_score(truth, probabilities.argmax(1), average="macro"),
            "auc": sk.roc_auc_score(truth, ranked, multi_class="ovr"),
        }
    )


def test_regression_metrics_agree_with_scikit_learn():
    predicted, truth = np.random.default_rng(0).normal(50, 10, (2, 101))
    assert metrics(Target(), predicted, truth, ()) == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(truth, predicted),
            "mae": sk.mean_absolute_error(truth, predicted),
            "r2": sk.r2_score(truth, predicted),
        }
    )


def test_a_perfect_model_scores_one_when_a_class_is_absent():
    labels, truth = ("a", "b", "c"), np.array([1, 2, 2])
    assert set(metrics(Target(labels), np.eye(3)[truth], truth, labels).values()) == {1.0}


def test_an_undefined_metric_is_left_out():
    assert "auc" not in metrics(Target(("a", "b")), np.eye(2), np.array([0, 0]), ("a", "b"))
    assert "r2" not in metrics(Target(), np.array([1.0, 2.0]), np.array([1.0, 1.0]), ())
