"""Drift is found where it is, and nowhere else."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from trainer.dataset.summary import summarise_measure
from trainer.inputs.measures import Measure
from trainer.storage.checkpoint import Checkpoint


def make_table(rows, seed):
    random = np.random.default_rng(seed)
    age = random.normal(40, 10, rows)
    columns = {
        "age": age,
        "idle": random.normal(size=rows),
        "gain": random.exponential(5000, rows).round() * (random.random(rows) < 0.08),
        "plan": random.choice(["basic", "<i>plus</i>", "pro"], rows, p=[0.6, 0.3, 0.1]),
        "town": [f"t{n}" for n in random.zipf(1.3, rows) % 2000],
        "joined": np.datetime64("2020-01-01") + random.integers(0, 900, rows),
    }
    return pl.DataFrame({**columns, "spent": 3 * age + random.normal(size=rows)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("watched") / "run"
    api.fit(
        make_table(3000, 0), "spent", overrides={"train.epochs": 4, "data.types.town": "category"}, out=out
    )
    return out


@pytest.fixture(scope="module")
def model(folder):
    return api.load(folder)


@given(st.lists(st.none() | st.sampled_from([0.0, 1.0]) | st.floats(-1e6, 1e6), min_size=1))
def test_a_distribution_counts_every_value_once_and_draws_only_values_that_it_had(values):
    column = pl.Series(values, dtype=pl.Float64)
    for cells in (column, column.cast(pl.String)):
        distribution = summarise_measure(Measure("x", cells))
        assert sum(distribution.counts) == len(values)
        assert distribution.count(cells).tolist() == distribution.counts
        assert set(distribution.find_quantiles(np.linspace(0.01, 0.99, 9))) <= set(cells)


def test_the_training_rows_have_not_drifted_even_if_many_of_their_labels_occur_once():
    table = make_table(600, 0).with_columns(
        town=pl.Series(np.random.default_rng(0).integers(0, 900, 600)).cast(str)
    )
    model = api.fit(table, "spent", overrides={"train.epochs": 1, "data.types.town": "category"})
    assert model.drift(table)["columns"]["town"]["size"] < 0.03


def test_files_like_the_training_data_are_hardly_ever_flagged(model):
    found = [model.drift(make_table(rows, seed)) for seed in range(1, 11) for rows in (30, 200, 2000)]
    assert sum(bool(each["shifted"]) or each["predictions"]["spent"]["shifted"] for each in found) <= 1


@pytest.mark.parametrize(
    "change",
    [
        pl.col("idle") + 0.5,
        pl.col("gain") - 900,
        pl.col("plan").replace("basic", "Starter"),
        pl.col("town") + "x",
        pl.col("joined") + pl.duration(days=400),
        pl.when(pl.int_range(pl.len()) % 4 > 0).then("idle"),
        pl.lit(None, pl.String).alias("plan"),
    ],
    ids=str,
)
def test_exactly_the_changed_column_is_named(model, change):
    assert model.drift(make_table(1000, 1).with_columns(change))["shifted"] == [change.meta.output_name()]


def test_the_command_needs_no_labels_or_training_file_and_its_status_tells(stackfit, folder):
    shutil.copy(folder / "best.ckpt", "model.ckpt")
    table = make_table(500, 2).drop("spent")
    table.write_csv("same.csv")
    table.with_columns(pl.col("age") + 8, pl.col("idle") * 3).write_csv("older.csv")
    assert stackfit("drift", "model.ckpt", "same.csv").says("Nothing has shifted in these 500 rows")
    found = stackfit("drift", "model.ckpt", "older.csv", "--json", "--report", "drift.html", status=1).json
    assert sorted(found["shifted"]) == ["age", "idle"]
    assert found["columns"]["age"]["size"] == pytest.approx(0.31, abs=0.05)
    page = Path("drift.html").read_text()
    assert "&lt;i&gt;plus" in page
    assert "<i>plus" not in page
    ignoring = stackfit("drift", "model.ckpt", "older.csv", "--ignore", "age,idle", status=1)
    assert ignoring.says("rows: the predictions for `spent`")
    assert stackfit("drift", "model.ckpt", "same.csv", "--ignore", "aeg", status=2).says("did you mean `age`")


def test_a_file_too_small_to_show_drift_is_told_so(stackfit, folder):
    make_table(5, 1).write_csv("tiny.csv")
    make_table(40, 1).write_csv("small.csv")
    assert stackfit("drift", folder, "tiny.csv", status=2).says("5 rows, which is too few to show drift")
    assert stackfit("drift", folder, "small.csv").says(
        r"too few to show a small drift: a shift under about 0\.3"
    )


def test_a_checkpoint_without_a_summary_reads_its_training_file_if_that_is_unchanged(stackfit):
    make_table(300, 0).write_csv("train.csv")
    make_table(300, 1).write_csv("new.csv")
    stackfit("train", "data.train=train.csv", "data.target=spent", "train.epochs=1", "--out", "run")
    replace(Checkpoint.read(Path("run/best.ckpt")), summary=None).write(Path("old.ckpt"))
    assert api.load("old.ckpt").drift("new.csv") == api.load("run").drift("new.csv")
    make_table(300, 2).write_csv("train.csv")
    for command in (["drift"], ["explain", "--out", "why.csv"]):
        refusal = stackfit(*command, "old.ckpt", "new.csv", status=2)
        assert refusal.says("needs its training data: .*train.csv has changed")
        stackfit(*command, "run", "new.csv")
