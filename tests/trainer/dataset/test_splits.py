import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.dataset.loading import load_dataset

shares = st.floats(0.05, 0.6)
sizes = st.lists(st.integers(2, 25), min_size=2, max_size=6)


def some_tables(test):
    return settings(max_examples=15)(given(sizes, shares)(test))


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """Split a table that is sorted by `key`, giving the keys of the training and the validation rows."""
    path = tmp_path_factory.mktemp("splits") / "table.parquet"

    def keys_by_split(sizes, **options):
        keys = np.repeat(np.arange(len(sizes)), sizes)
        noise = np.random.default_rng(0).normal(size=(2, len(keys)))
        pl.DataFrame({"key": keys, "x": noise[0], "y": noise[1]}).write_parquet(path)
        splits = load_dataset(DataConfig.parse({"train": str(path), "target": "y"} | options)).splits
        training, validation = splits["train"].rows, splits["validation"].rows
        assert sorted([*training, *validation]) == list(range(len(keys)))
        return keys[training], keys[validation]

    return keys_by_split


@some_tables
def test_each_class_is_in_each_split_in_proportion(split, sizes, share):
    training, validation = split(sizes, target="key", validation=share)
    assert set(training) == set(validation) == set(range(len(sizes)))
    assert np.abs(np.bincount(validation) - share * np.array(sizes)).max() <= 1


@some_tables
def test_no_group_is_in_two_splits(split, sizes, share):
    training, validation = split(sizes, validation=share, split={"group": "key"})
    assert set(training).isdisjoint(validation)


@some_tables
def test_validation_rows_are_later_than_all_training_rows(split, sizes, share):
    training, validation = split(sizes, validation=share, split={"time": "key"})
    assert training.max() < validation.min()


def test_one_group_cannot_be_split(split):
    with pytest.raises(InputError, match="too few values of `key`"):
        split([30], split={"group": "key"})


def test_dates_order_the_rows_wherever_they_stand(job, put, sample):
    days = np.datetime64("2024-01-01") + np.arange(80)[::-1]
    put("train.csv", sample().with_columns(day=pl.Series(days)))
    assert job("data.split.time=day").dataset.splits["validation"].rows.tolist() == list(range(8))


def test_the_group_column_is_not_an_input(job):
    assert "region" not in job("data.split.group=region").dataset.encoding.input_fields


def test_only_the_seed_of_the_split_changes_the_held_rows(job):
    def held(*overrides):
        return job(*overrides).dataset.splits["validation"].rows.tolist()

    assert held() == held("train.seed=1") != held("data.split.seed=1")


def test_a_validation_file_leaves_all_rows_for_training(job, put, sample):
    put("held.csv", sample(11, seed=1))
    splits = job("data.validation=held.csv").dataset.splits
    assert (len(splits["train"]), len(splits["validation"])) == (80, 11)
