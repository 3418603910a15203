import numpy as np
import polars as pl
import pytest
from sklearn import datasets


def alarms(dataset):
    return [note for note in dataset.notes if "away" in note or "also occur" in note]


@pytest.mark.parametrize(
    ("target", "column"),
    [
        ("label", pl.col("label").replace({"yes": "paid", "no": "open"})),
        ("label", pl.col("x") + pl.col("z")),
        ("price", pl.col("price").log()),
    ],
    ids=["renamed", "thresholded", "transformed"],
)
def test_a_column_that_gives_the_target_away_is_named(load, put, sample, target, column):
    rows = sample(300, targets=[target]).with_columns(later=column)
    (note,) = alarms(load(put("rows.csv", rows), target))
    assert note.startswith(f"`later` alone gives `{target}` away")


def test_a_table_sorted_by_its_target_raises_no_alarm(load, put, sample):
    assert not alarms(load(put("rows.csv", sample(300).sort("label").with_columns(constant=1))))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_small_public_tables_raise_no_alarm(load, put, name):
    inputs, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert not alarms(load(put("rows.csv", pl.DataFrame(inputs).with_columns(label=target))))


@pytest.mark.parametrize(
    ("train", "test", "target", "ignore"),
    [
        ("adult/train.csv", "adult/test.csv", "income", []),
        ("adult/train.csv", "adult/test.csv", "income", ["fnlwgt"]),
        ("housing/train.csv", "housing/test.csv", "median_house_value", []),
        ("penguins/penguins.csv", None, "species", []),
    ],
)
def test_real_tables_raise_no_alarm(load, shared, train, test, target, ignore):
    folder = shared / "data"
    assert not alarms(load(folder / train, target, test=test and folder / test, ignore=ignore))


def test_test_rows_that_were_trained_on_are_counted(load, put, sample):
    test = pl.concat([sample(50, seed=1), sample().head(2)])
    dataset = load(put("rows.csv", sample()), test=put("test.csv", test))
    assert alarms(dataset) == ["2 of the 52 test rows also occur in the training rows"]


def test_repeats_are_counted_when_the_training_rows_repeat_too(load, put, sample):
    dataset = load(put("rows.csv", pl.concat([sample()] * 2)), test=put("test.csv", sample().head(9)))
    assert alarms(dataset) == ["9 of the 9 test rows also occur in the training rows"]


def test_repeated_images_and_sentences_are_counted(load, npz, jsonl):
    images, labels = np.random.default_rng(0).integers(0, 256, (8, 5, 5), dtype=np.uint8), np.arange(8) % 2
    test = npz("test.npz", x=images[4:], label=labels[4:])
    assert "2 of the 4" in alarms(load(npz(x=images[:6], label=labels[:6]), test=test))[0]
    test = jsonl("test.jsonl", words=[["b", "a"], ["a", "b"], []], label=["x"] * 3)
    assert (
        "1 of the 3"
        in alarms(load(jsonl(words=[["a", "b"], ["b", "a", "a"]], label=["x", "y"]), test=test))[0]
    )
