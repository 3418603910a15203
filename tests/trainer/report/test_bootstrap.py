from itertools import islice

import numpy as np
import pytest

from layers.graph import Target
from trainer.data.rows import Ragged
from trainer.scores.bootstrap import bootstrap, interval, resamples
from trainer.scores.metrics import metrics
from trainer.scores.outcome import Outcome


def outcome_of(kind, samples=40):
    random = np.random.default_rng(0)
    if kind == "number":
        truth = random.normal(1e6, 1, samples)
        return Outcome(Target(), truth + random.normal(size=samples), truth, ())
    labels = {"two": ("a", "b"), "unseen": ("a", "b", "c"), "tags": ("B-x", "B-y", "I-x", "O")}[kind]
    known = labels[:2] if kind == "unseen" else labels
    lengths = random.integers(0, 6, samples)
    entries = lengths.sum() if kind == "tags" else samples
    probabilities = random.dirichlet(np.ones(len(known)), entries).round(1)  # with ties
    truth = random.integers(len(labels), size=entries)
    if kind == "tags":
        return Outcome(Target(known, "words"), Ragged(probabilities, lengths), Ragged(truth, lengths), labels)
    return Outcome(Target(known), probabilities, truth, labels)


@pytest.mark.parametrize("kind", ["number", "two", "unseen", "tags"])
def test_each_draw_equals_the_metrics_of_its_resampled_rows(kind):
    outcome = outcome_of(kind)
    (draws,) = bootstrap([outcome])
    for index, counts in enumerate(islice(next(resamples(len(outcome))).T, 30)):
        rows = np.repeat(np.arange(len(outcome)), counts.astype(int))
        expected = metrics(outcome.target, outcome.prediction[rows], outcome.truth[rows], outcome.labels)
        assert {name: values[index] for name, values in draws.items()} == pytest.approx(expected)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    (draws,) = bootstrap([outcome_of("two", samples=2500)])
    low, high = interval(draws["accuracy"])
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 50, rel=0.1)
