import numpy as np
import polars as pl
import pytest


@pytest.fixture
def folds(job, put, sample):
    frame = sample(103).with_columns(site=pl.int_range(103) % 11, day=pl.int_range(103).reverse() // 2)
    put("train.csv", frame)

    def cut(*overrides):
        splits = [
            job("data.split.folds=5", f"data.split.fold={fold}", *overrides).dataset.splits
            for fold in range(5)
        ]
        return [
            (frame[each["train"].rows], frame[each["validation"].rows], each["validation"].rows)
            for each in splits
        ]

    return cut


def test_each_row_is_held_out_once_and_classes_are_spread_evenly(folds):
    cut = folds("data.split.type=random")
    assert sorted(np.concatenate([rows for *_, rows in cut])) == list(range(103))
    assert np.ptp([(held["label"] == "yes").sum() for _, held, _ in cut]) <= 1


def test_no_group_is_on_both_sides_of_a_fold(folds):
    cut = folds("data.split.group=site")
    assert sorted(np.concatenate([rows for *_, rows in cut])) == list(range(103))
    assert all(set(kept["site"]).isdisjoint(held["site"]) for kept, held, _ in cut)


def test_a_fold_in_time_learns_only_from_its_past(folds):
    cut = folds("data.split.time=day")
    assert all(kept["day"].max() < held["day"].min() for kept, held, _ in cut)
    assert [len(kept) + len(held) for kept, held, _ in cut] == [*(len(kept) for kept, *_ in cut[1:]), 103]
