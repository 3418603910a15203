import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.scores.metrics import Predictions
from trainer.tasks.classes.spans import SpanF1, find_span_notation

LABELS = ["B-city", "B-day", "I-city", "I-day", "O"]
CODES = st.integers(0, len(LABELS) - 1)


def spans(sentences):
    found = []
    for number, codes in enumerate(sentences):
        before = "O"
        for position, tag in enumerate(LABELS[code] for code in codes):
            if tag.startswith("I") and tag[2:] == before[2:]:
                found[-1].append(position)
            elif tag != "O":
                found.append([number, tag[2:], position])
            before = tag
    return set(map(tuple, found))


@given(st.lists(st.lists(st.tuples(CODES, CODES), max_size=6), min_size=1, max_size=5))
def test_span_f1_agrees_with_counting_spans_one_by_one(sentences):
    predicted, actual = (spans([[pair[side] for pair in each] for each in sentences]) for side in (0, 1))
    total = len(predicted) + len(actual)
    chosen, truth = np.array([pair for each in sentences for pair in each], int).reshape(-1, 2).T
    owners = np.repeat(np.arange(len(sentences)), [len(each) for each in sentences])
    metric = SpanF1(LABELS, find_span_notation(LABELS))
    metric.update(Predictions(chosen, chosen, truth, owners, len(sentences), losses=None))
    with np.errstate(invalid="ignore"):
        (found,) = metric.compute(np.ones((len(sentences), 1)))
    assert found == pytest.approx(2 * len(predicted & actual) / total if total else math.nan, nan_ok=True)


@pytest.mark.parametrize(
    "labels",
    [["NOUN", "VERB", "INTJ"], ["0", "1", "2"], ["S", "M", "L"], ["C", "E", "H"], ["B-2", "C-1", "D-4"]],
)
def test_other_tags_have_no_spans(labels):
    assert find_span_notation(labels) is None
