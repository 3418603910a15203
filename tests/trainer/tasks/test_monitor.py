import math

import pytest

from trainer.tasks.monitor import Monitor

SCORES = {
    "label": {"loss": 1.0, "accuracy": 0.5},
    "grade": {"loss": 2.0, "accuracy": 0.7},
    "price": {"loss": 4.0, "rmse": 30.0},
}


@pytest.mark.parametrize(
    ("text", "value"), [("loss", 5.0), ("accuracy", 0.6), ("grade.loss", 2.0), ("rmse", 30)]
)
def test_loss_is_the_weighted_sum_and_a_metric_the_mean(job, put, sample, text, value):
    put("train.csv", sample(targets=SCORES))
    layers = "network.layers=[{type:head,target:price,weight:0.5},{type:head,from:features}]"
    graph = job("data.target=[label,grade,price]", layers).graph
    assert Monitor(text).compute(SCORES, graph) == pytest.approx(value)


@pytest.mark.parametrize(("text", "best"), [("loss", 0.1), ("y.mae", 0.1), ("auc", 0.9), ("a.b.r2", 0.9)])
def test_the_direction_is_implied_and_nan_never_wins(text, best):
    assert min([math.nan, 0.1, 0.9], key=Monitor(text).to_sort_key) == best
