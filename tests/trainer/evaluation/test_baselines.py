"""`evaluate --baselines`: scikit-learn's models on the same rows."""

import numpy as np
import polars as pl
import pytest

PEERS = ["linear model", "boosted trees"]


@pytest.fixture
def train(stackfit):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 700))
    shop = random.choice(["a", "b", "c"], 700)
    columns = {
        "x": pl.Series(x).scatter([3, 650], None),
        "z": z,
        "shop": shop,
        "review": [f"the {'good' if each > 0 else 'bad'} film w{n % 9}" for n, each in enumerate(z)],
        "line": 2 * x + (shop == "a") + random.normal(0, 0.1, 700),
        "corner": np.where(x * z > 0, "same", "other"),
        "liked": z > 0,
        "tags": [
            ["p"] * (a > 0) + ["q"] * (b > 0) + ["r"] for a, b in zip(x.tolist(), z.tolist(), strict=True)
        ],
    }
    table = pl.DataFrame(columns)

    def run(target, inputs, *overrides):
        table[:500].select(target, *inputs).write_parquet("train.parquet")
        table[500:].write_parquet("test.parquet")
        data = ["data.train=train.parquet", "data.test=test.parquet", f"data.target={target}"]
        stackfit("train", *data, "train.max_steps=3", *overrides, "--out", "run")
        found = stackfit("evaluate", "run", "--baselines", "--json").json
        assert [each["model"] for each in found] == ["run", *PEERS]
        return [each["metrics"][target] for each in found], found

    return run


def test_the_linear_model_finds_a_line_and_the_difference_is_paired(stackfit, train):
    (network, linear, _), found = train("line", ["x", "shop"])
    assert linear["rmse"] < 0.2
    difference = found[1]["differences"]["line"]["rmse"]
    assert difference["value"] == pytest.approx(linear["rmse"] - network["rmse"])
    assert difference["interval"][1] < 0
    assert stackfit("evaluate", "run", "--baselines", "--report", "page.html").says("boosted trees +0")
    pl.read_parquet("train.parquet")[1:].write_parquet("train.parquet")
    assert stackfit("evaluate", "run", "--baselines", status=2).says("has changed since training")


def test_only_the_trees_find_an_interaction(train):
    (_, linear, trees), _ = train("corner", ["x", "z"], "network.layers.head.threshold=f1")
    assert linear["auc"] < 0.65 < 0.9 < trees["accuracy"]


@pytest.mark.parametrize(
    ("target", "inputs", "overrides", "metric", "range_"),
    [
        ("liked", ["review"], ["data.types.review=text"], "accuracy", (0.99, 1)),
        ("tags", ["x", "z"], [], "f1_micro", (0.95, 1)),
        ("line", ["x", "z"], ["network.layers.head.loss=quantile"], "coverage", (0.6, 0.9)),
    ],
)
def test_both_learn_other_inputs_and_targets(train, target, inputs, overrides, metric, range_):
    for scores in train(target, inputs, *overrides)[0][1:]:
        assert range_[0] <= scores[metric] <= range_[1]


def test_a_forecast_is_refused(stackfit):
    pl.DataFrame({"t": range(80), "y": np.sin(np.arange(80))}).write_csv("series.csv")
    data = ["data.train=series.csv", "data.target=y", "data.forecast={time:t,horizon:2}"]
    stackfit("train", *data, "train.max_steps=1", "--out", "run")
    assert stackfit("evaluate", "run", "--baselines", status=2).says("leave out --baselines")
