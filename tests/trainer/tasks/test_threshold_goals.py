"""Thresholds that are chosen for a recall, a precision or costs."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import stackfit as api
from layers.tasks.threshold import ThresholdGoal
from trainer.tasks.classes.goals import predict_share
from trainer.tasks.classes.thresholds import choose_threshold

cases = st.lists(st.tuples(st.integers(1, 19), st.booleans()), min_size=2, max_size=30)
shares = st.sampled_from([0.3, 0.5, 0.8, 1.0])


@given(cases, shares, st.integers(1, 20))
def test_no_other_threshold_meets_a_goal_better(pairs, share, miss):
    chances, is_positive = np.array([n / 20 for n, _ in pairs]), np.array([flag for _, flag in pairs])
    assume(0 < is_positive.sum() < len(pairs))

    def count(threshold):
        return (is_positive & (chances >= threshold)).sum(), (~is_positive & (chances >= threshold)).sum()

    def choose(**goal):
        return count(choose_threshold(ThresholdGoal.parse(goal), chances, is_positive, np.ones(len(pairs))))

    every = [count(each) for each in (*chances, 1)]
    assert choose(recall=share) == min(each for each in every if each[0] / is_positive.sum() >= share)
    if precise := [(hits, false) for hits, false in every if hits and hits / (hits + false) >= share]:
        assert choose(precision=share) == max(precise, key=lambda each: (each[0], -each[1]))
    hits, false = choose(costs={"false_alarm": 3, "miss": miss})
    assert 3 * false - miss * hits == min(3 * false - miss * hits for hits, false in every)


def test_the_interval_holds_the_recall_of_new_cases_95_times_in_100():
    random, held = np.random.default_rng(0), []
    low, high = predict_share(160, 200, 120)
    for _ in range(2000):
        held.append(low <= np.mean(random.random(120) >= np.sort(random.random(200))[40]) <= high)
    assert 0.93 < np.mean(held) < 0.98


def write_table(name, rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    pl.DataFrame({"x": x, "ill": np.where(x + random.normal(size=rows) > 1, "yes", "no")}).write_csv(name)


def test_a_run_states_the_interval_and_the_test_recall(stackfit):
    write_table("train.csv", 2000, 0)
    write_table("test.csv", 1000, 1)
    data = ["data.train=train.csv", "data.test=test.csv", "data.target=ill", "train.epochs=2"]
    said = stackfit("train", *data, "network.layers.head.threshold.recall=0.8", "--out", "run").out
    low, high, tested = map(float, re.search(r"expect (\S+) to (\S+) .* it is (\S+)\.", said).groups())
    model = api.load("run")
    found = model.predict("test.csv").filter(pl.read_csv("test.csv")["ill"] == "yes")
    assert low < 0.8 < high
    assert tested == pytest.approx((found["ill"] == "yes").mean(), abs=1e-3)
    assert (found["ill"] == "yes").equals(found["ill_p_yes"] >= model.threshold)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("{recal:0.8}", "did you mean `recall`"),
        ("{recall:80}", "less than or equal to 1"),
        ("{recall:0.8,precision:0.5}", "has one goal"),
        ("{costs:{miss:5}}", "false_alarm"),
    ],
)
def test_a_wrong_goal_is_refused(stackfit, goal, message):
    write_table("train.csv", 100, 0)
    words = ["check", "data.train=train.csv", "data.target=ill", f"network.layers.head.threshold={goal}"]
    assert stackfit(*words, status=2).says(message)
