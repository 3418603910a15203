"""What a column is taken for follows from its values, whatever the order of the rows and of the columns."""

import json
import logging
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from trainer.config.table_format import TableFormat
from trainer.readers.tables.reading import learn_table
from trainer.tasks.labels.spelling import parse_list

ROWS = 200
NOISE = np.random.default_rng(0).normal(size=(3, ROWS))
COUNT = np.arange(ROWS)
HEIGHTS = list(range(58, 73))
WEIGHTS = [115, 117, 120, 123, 126, 129, 132, 135, 139, 142, 146, 150, 154, 159, 164]


def learn(frame):
    return learn_table(frame, targets=["y"], declared={}, required=[], ignore=[], format=TableFormat())


def left_out_in_any_order(**columns):
    frame = pl.DataFrame(columns)
    first, *others = (
        learn(each).left_out
        for each in (frame, frame.reverse(), frame.sample(fraction=1, shuffle=True, seed=0))
    )
    assert others == [first, first]
    return first


@pytest.fixture
def fields(stackfit):
    """What `check` takes each column of a frame for. The target is `y`."""

    def check(frame, *overrides):
        frame.write_csv("t.csv")
        return stackfit("check", "data.train=t.csv", "data.target=y", *overrides, "--json").json["fields"]

    return check


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("height", HEIGHTS, WEIGHTS),
        ("x", HEIGHTS, WEIGHTS),
        ("x", COUNT + 50, 3 * COUNT + NOISE[0]),
        ("x", COUNT + 1, 3 * COUNT + NOISE[0]),
        ("x", COUNT, 40 * NOISE[0] - COUNT),
        ("x", COUNT, np.sin(COUNT / 10) + NOISE[0] / 10),
        ("x", COUNT * 5 + 100, 15 * COUNT + NOISE[0]),
        ("x", COUNT + 1, COUNT**2 / 7),
        ("x", COUNT + 50, NOISE[0]),
        ("x", COUNT + 50, np.where(COUNT + 30 * NOISE[0] > 100, "high", "low")),
        ("age", COUNT, np.where(COUNT > 100, "high", "low")),
    ],
)
def test_a_measurement_without_ties_stays(name, x, y):
    assert left_out_in_any_order(**{name: x, "y": y}) == {}


@pytest.mark.parametrize("counter", [COUNT, COUNT + 1, COUNT + 5001, COUNT * 10 + 10, ROWS - COUNT])
@pytest.mark.parametrize(
    "y",
    [
        np.sort(NOISE[0]),
        np.sort(np.exp(NOISE[0]).round(1))[::-1],
        np.sort(NOISE[0].reshape(4, -1)).ravel(),
        np.repeat(["pear", "apple", "fig", "lime"], ROWS // 4),
        np.tile(np.repeat(["no", "yes"], ROWS // 4), 2),
    ],
)
def test_a_counter_along_a_sorted_target_is_left_out(counter, y):
    assert left_out_in_any_order(n=counter, y=y) == {"n": "it numbers the rows"}


@pytest.mark.parametrize("y", [NOISE[0], NOISE[0] > 0])
def test_a_count_from_one_that_tells_nothing_is_left_out(y):
    assert left_out_in_any_order(No=COUNT + 1, y=y) == {"No": "it numbers the rows"}


def test_python_learns_from_a_sorted_input_and_names_what_it_leaves_out(caplog):
    frame = pd.DataFrame({"x": COUNT + 50, "empty": np.nan, "user_id": [f"U{n}" for n in COUNT]})
    y = 3 * COUNT + NOISE[0]
    with caplog.at_level(logging.WARNING, "stackfit"):
        assert api.Regressor().fit(frame, y).score(frame, y) > 0.99
    assert [name for name in frame if f"`{name}` is left out" in caplog.text] == ["empty", "user_id"]


def test_a_counter_does_not_score_on_a_sorted_target(caplog):
    frame = pl.DataFrame({"n": COUNT + 1, "x": NOISE[1], "y": np.sort(NOISE[0])})
    with caplog.at_level(logging.WARNING, "stackfit"):
        model = api.fit(frame, target="y", overrides=["train.epochs=10"])
    assert model.evaluate()["y"]["r2"] < 0.3
    assert "`n` is left out: it numbers the rows" in caplog.text


@pytest.mark.parametrize(("words", "distinct"), [(14, 30), (9, 6), (6, 12), (3, 40)])
def test_sentences_that_repeat_are_text(words, distinct):
    random, vocabulary = Random(0), ["how", "why", "does", "the", "flow", "heat", "wing", "at", "high"]
    queries = [" ".join(random.choices(vocabulary, k=words)) for _ in range(distinct)]
    assert learn(pl.DataFrame({"query": queries * 20, "y": "a"})).types["query"].type == "text"


@pytest.mark.parametrize(
    "answers",
    [
        ["strongly agree", "agree a little", "neither agree nor disagree", "do not agree at all"],
        [f"University Of North {letter}ville" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"],
    ],
)
def test_a_set_of_answers_or_names_is_a_category(answers):
    assert learn(pl.DataFrame({"x": answers * 20, "y": "a"})).types["x"].type == "category"


@pytest.mark.parametrize("rare", [[], ["13 15", "5 7", "C D", "13 15 B", "8 10"]])
def test_numbers_among_several_words_that_recur_are_a_category(rare):
    boats = [*map(str, range(1, 17)), *"ABCD", "17"] * 6 + rare
    learnt = learn(pl.DataFrame({"boat": boats, "y": "a"}))
    assert learnt.table.frame["boat"].to_list() == boats


def label_sets(pool=("healthy", "mildew", "rust", "scab", "spot"), sizes=(1, 1, 2, 3)):
    random = Random(0)
    return [random.sample(pool, random.choice(sizes)) for _ in range(ROWS)]


def with_target(cells):
    return pl.DataFrame({"x": NOISE[0], "y": list(cells)})


FIVE_LABELS = "target: any number of 5 labels (healthy, mildew, rust, scab, spot)"


@pytest.mark.parametrize(
    "write",
    [
        str,
        json.dumps,
        lambda labels: str(tuple(labels)),
        lambda labels: str(np.array(labels)),
        lambda labels: "{" + ",".join(labels) + "}",
        *(separator.join for separator in (" ", "#", "+", " / ", " & ", ", ")),
    ],
)
def test_labels_are_found_however_they_are_spelt(fields, write):
    assert fields(with_target(map(write, label_sets())))["y"] == FIVE_LABELS


@pytest.mark.parametrize("write", [str, lambda labels: " ".join(map(str, labels))])
def test_labels_may_be_numbers(fields, write):
    found = fields(with_target(map(write, label_sets(range(5)))))["y"]
    assert found.startswith("target: any number of 5 labels (0, 1, 2, 3, 4)")


def test_printed_lists_give_the_model_that_separators_give(stackfit):
    for name, write in (("lists", str), ("bars", "|".join)):
        with_target(map(write, label_sets())).write_csv(f"{name}.csv")
        stackfit(
            "train",
            f"data.train={name}.csv",
            "data.target=y",
            "data.validation=0",
            "train.epochs=1",
            "--out",
            name,
        )
        stackfit("predict", name, f"{name}.csv", "--out", f"{name}.parquet")
    assert pl.read_parquet("lists.parquet").equals(pl.read_parquet("bars.parquet"))
    scores = [
        stackfit("evaluate", "lists", "--data", each, "--json").json for each in ("lists.csv", "bars.csv")
    ]
    assert scores[0] == scores[1]


@given(st.lists(st.text("ab ,'\"\\[]é😀", min_size=1)), st.sampled_from([str, json.dumps]))
def test_any_printed_list_comes_back(labels, write):
    assert parse_list(write(labels)) == labels


def test_parts_that_combine_but_never_occur_alone_are_asked_about(fields, stackfit):
    frame = with_target(map(" ".join, label_sets(sizes=(2, 3))))
    assert fields(frame, "data.format.label_separator=' '")["y"] == FIVE_LABELS
    assert fields(frame, "data.types.y=labels")["y"] == FIVE_LABELS
    assert "classification" in fields(frame, "data.types.y=category")["y"]
    refusal = stackfit("check", "data.train=t.csv", "data.target=y", status=2)
    assert refusal.says(r'one class, or several labels\n.*label_separator` to " "')
    assert refusal.err.count("fix:") == 1


def test_the_separator_is_a_setting(fields):
    assert (
        fields(with_target(map("--".join, label_sets())), "data.format.label_separator=--")["y"]
        == FIVE_LABELS
    )


@pytest.mark.parametrize(
    "classes",
    [
        ["Paris, TX", "Paris, KY", "Austin, TX"],
        ["good", "very good", "bad", "very bad"],
        ["A", "A+", "B", "B+"],
        ["(0, 5]", "(5, 10]"],
        ["[low]", "[high]"],
        [f"{size} {colour}" for size in ("big", "mid", "small") for colour in ("red", "tan", "blue")],
        ["fare"] * 20 + ["flight"] * 19 + ["fare+flight"],
    ],
)
def test_classes_of_several_parts_stay_classes(fields, classes):
    found = fields(with_target((classes * ROWS)[:ROWS]))["y"]
    assert f"classification, {len(set(classes))} classes" in found


PRICES = np.exp(12 + NOISE[0])


def test_init_takes_the_logarithm_of_a_skewed_target_and_a_run_points_to_it(stackfit, tmp_path):
    with_target(PRICES).write_csv("t.csv")
    advice = "network.layers.head.transform=log"
    assert stackfit("train", "data.train=t.csv", "data.target=y", "train.epochs=1", "--out", "run").says(
        advice
    )
    (tmp_path / "run.yaml").write_text(stackfit("init", "t.csv", "--target", "y").out)
    assert stackfit("check", "run.yaml", "--cfg", "job").says("transform: log")
    assert not stackfit("check", "run.yaml").says(advice)
    assert not stackfit("check", "data.train=t.csv", "data.target=y", advice).says(advice)
    assert not stackfit("init", "t.csv", "--target", "y", "network.layers.head.transform=null").says(": log")


@pytest.mark.parametrize("y", [NOISE[0] + 10, PRICES - np.median(PRICES), PRICES * (NOISE[1] > 0)])
def test_other_targets_keep_their_scale(stackfit, y):
    with_target(y).write_csv("t.csv")
    assert not stackfit("init", "t.csv", "--target", "y", "data.stray_targets=keep").says("transform")


def test_init_leaves_a_head_alone_that_also_predicts_something_else(stackfit, tmp_path):
    with_target(PRICES).with_columns(z=NOISE[1]).write_csv("t.csv")
    (tmp_path / "run.yaml").write_text(stackfit("init", "t.csv", "--target", "y", "--target", "z").out)
    assert not stackfit("check", "run.yaml").says("transform")


@pytest.mark.parametrize("name", ["customerID", "order_no", "customerid"])
def test_init_makes_an_identifier_the_id_of_predictions(stackfit, tmp_path, name):
    ids = [f"{n:04}-VHVEG" for n in COUNT]
    with_target(NOISE[1]).with_columns(pl.Series(name, ids)).with_row_index().write_csv("t.csv")
    (tmp_path / "run.yaml").write_text(text := stackfit("init", "t.csv", "--target", "y").out)
    assert yaml.safe_load(text)["data"]["id"] == name
    stackfit("train", "run.yaml", "train.epochs=1", "--out", "run")
    stackfit("predict", "run", "t.csv", "--out", "out.csv")
    assert pl.read_csv("out.csv")[name].to_list() == ids


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data.forecast.time=word", "data.forecast.horizon=2", "data.ignore=phones"], "`word`"),
        (["data.types.word=txt", "data.ignore=phones"], "`word` cannot be of type `txt`"),
        (["data.target=phones", "data.ignore=word"], "target `phones` has its own value.*\n.*sequence"),
        (["data.target=phones", "data.ignore=y"], "`word` is left out.*\n.*data.units: {word: character}"),
        (["data.ignore=phones"], "no input.*`word` is left out, as nearly every row"),
    ],
)
def test_a_mistake_brings_no_false_second_one(stackfit, overrides, cause):
    words = ["".join(Random(int(n)).choices("abcdefgh", k=8)) for n in COUNT]
    pl.DataFrame({"word": words, "phones": map(" ".join, words), "y": NOISE[0]}).write_csv("t.csv")
    target = [] if "data.target=phones" in overrides else ["data.target=y"]
    refusal = stackfit("check", "data.train=t.csv", *target, *overrides, status=2)
    assert refusal.says(cause)
    assert refusal.err.count("fix:") == 1


def test_the_order_of_the_columns_changes_no_answer():
    frame = pl.DataFrame({"a": NOISE[0], "b": NOISE[1], "c": NOISE[1] > 0, "d": NOISE[0] > 1, "y": NOISE[2]})
    orders = (frame, frame[frame.columns[::-1]])
    models = [api.fit(each, target="y", overrides=["train.epochs=1"]) for each in orders]
    first, *others = (model.predict(each) for model in models for each in orders)
    assert all(map(first.equals, others))


@pytest.mark.parametrize("as_vector", [False, True])
def test_small_differences_beside_a_large_offset_survive(stackfit, as_vector):
    x = 1e9 + NOISE[0]
    cells = [f"{value} {other}" for value, other in zip(x, NOISE[1], strict=True)] if as_vector else x
    pl.DataFrame({"x": cells, "y": 1e9 + 2 * NOISE[0]}).write_csv("t.csv")
    stackfit("train", "data.train=t.csv", "data.target=y", "train.epochs=30", "--out", "run")
    stackfit("predict", "run", "t.csv", "--out", "out.csv")
    assert np.abs(pl.read_csv("out.csv")["y"].to_numpy() - 1e9 - 2 * NOISE[0]).mean() < 0.4
    for name in ("model.onnx", "model.pt2"):
        stackfit("export", "run", "--out", name)  # which compares its answers with the network's


def test_small_differences_survive_beside_many_zeros():
    is_measured = NOISE[1] < 1
    frame = pl.DataFrame({"x": (1e9 + NOISE[0]) * is_measured, "y": NOISE[0] * is_measured})
    assert api.fit(frame, target="y", overrides=["train.epochs=30"]).evaluate(frame)["y"]["r2"] > 0.9
