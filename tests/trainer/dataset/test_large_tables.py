"""Tables beyond `data.cells_in_memory`, which is set so low here that 6,000 rows are many."""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from trainer.config.composition import compose
from trainer.data import cache
from trainer.data.rows import Samples, Split
from trainer.data.table import LINES_PER_FILE
from trainer.dataset.large.sampler import BlockSampler
from trainer.job.preparation import prepare

ROWS, SAMPLE = 6000, 500
LARGE = ("data.train=parts", "data.target=y", f"data.cells_in_memory={4 * 16 * SAMPLE}")
QUICK = ("network.layers=[{type:dense,units:16},relu,head]", "train.epochs=2", "train.batch_size=100")


pytestmark = pytest.mark.usefixtures("small_chunks")


def draw_table(rows=ROWS):
    random = np.random.default_rng(0)
    a, b, kind = random.normal(size=rows), random.normal(size=rows), random.choice(list("pqr"), rows)
    return pl.DataFrame(
        {"a": a, "b": b, "kind": kind, "y": np.where(a + b + (kind == "p") > 0.3, "yes", "no")}
    )


def save(table, size=2000):
    Path("parts").mkdir(exist_ok=True)
    for number, part in enumerate(table.iter_slices(size)):
        part.write_parquet(f"parts/{number}.parquet")
    return table


def load(*settings):
    return prepare(compose(None, [*LARGE, *settings])).dataset


def rows_of(split):
    """The position in the whole table of each of a split's rows."""
    file, line = np.divmod(split.samples.table.lines.to_numpy()[split.rows].astype(int), LINES_PER_FILE)
    return 2000 * file + line - 1


def split_table(table, *settings):
    dataset = load(*settings)
    return table[rows_of(dataset.training)], table[rows_of(dataset.splits["validation"])]


def list_entries():
    return sorted(each for each in cache.find_root().iterdir() if each.is_dir())


# Reading and encoding


def test_every_row_but_the_validation_rows_is_encoded_as_it_would_be_alone():
    table = save(draw_table())
    dataset = load()
    trained, held = rows_of(dataset.training), rows_of(dataset.splits["validation"])
    assert len(held) == SAMPLE // 10
    assert sorted([*trained, *held]) == list(range(ROWS))
    stored = dataset.training.samples
    np.testing.assert_array_equal(
        stored.inputs["numbers"], table[trained]["a", "b"].to_numpy().astype(np.float32)
    )
    np.testing.assert_array_equal(stored.targets["y"], table[trained]["y"] == "yes")


def test_a_table_gives_the_same_rows_in_any_format():
    save(draw_table()).write_csv("whole.csv")
    parts, whole = load(), load("data.train=whole.csv")
    for one, other in (
        (parts.training, whole.training),
        (parts.splits["validation"], whole.splits["validation"]),
    ):
        np.testing.assert_array_equal(*(each.samples.inputs["numbers"][each.rows] for each in (one, other)))


def test_long_texts_count_by_their_bytes():
    save(draw_table(1900).with_columns(note=pl.format("this is note {} " + "and more " * 30, pl.row_index())))
    assert load().large.sample_rows < 150


def test_a_small_table_needs_no_cache():
    save(draw_table(1900))
    assert load().large is None
    assert not cache.find_root().exists()


def test_a_class_of_one_row_in_the_last_part_is_learnt():
    table = draw_table()
    table[ROWS - 2, "y"] = "rare"
    trained, held = split_table(save(table))
    assert "rare" in trained["y"]
    assert "rare" not in held["y"]


def test_the_rare_values_of_a_quantity_do_not_join_the_sample():
    save(draw_table().with_columns(y=(3 * pl.col("a")).exp().round()))
    assert load("data.types={y:number}").large.sample_rows == SAMPLE


def test_rows_with_a_label_that_the_sample_lacks_are_named_and_left_out(stackfit):
    labels = [["a", "b"] if each == "yes" else ["a"] for each in draw_table()["y"]]
    labels[ROWS - 2] = ["a", "rare"]
    save(draw_table().with_columns(pl.Series("y", labels)))
    assert stackfit("check", *LARGE).says("too rare to learn are left out, in `y`: `?rare")
    assert len(load().training) == ROWS - SAMPLE // 10 - 1


def test_a_bad_cell_in_the_last_part_is_named_and_leaves_no_entry(stackfit):
    table = draw_table().with_columns(pl.col("b").cast(pl.String))
    table[ROWS - 7, "b"] = "1.5oops"
    save(table)
    assert stackfit("check", *LARGE, status=2).says(r"2\.parquet:1994: .*1\.5oops")
    assert [each.name for entry in list_entries() for each in entry.glob("arrays*")] == []


def test_texts_and_sequences_of_growing_length_are_cached_whole():
    words = ["ab" * (1 + row // 1000) + "xyz"[row % 3] + f"{row:04}" for row in range(ROWS)]
    save(pl.DataFrame({"word": words, "y": [each[::-1] for each in words]}))
    dataset = load("data.units={word:character,y:character}")
    (text,), (target,) = dataset.encoding.inputs, dataset.encoding.targets
    chosen = np.array([0, len(dataset.training) // 2, len(dataset.training) - 1])
    taken, expected = dataset.sampler.take(chosen), [words[row] for row in rows_of(dataset.training)[chosen]]
    assert ["".join(text.preview_steps(each)) for each in taken.inputs["word"].unpack()] == expected
    assert [
        "".join(target.labels[code - 1] for code in row if code)[::-1] for row in taken.targets["y"]
    ] == expected


def test_a_limit_within_the_sample_encodes_nothing_more_and_a_higher_one_keeps_its_rows():
    save(draw_table())
    few = load("data.limit=200")
    assert (len(few.training), len(list_entries())) == (200, 1)
    many = load("data.limit=3000")
    assert len(many.training) == pytest.approx(3000, rel=0.1)
    assert set(rows_of(few.training)) < set(rows_of(many.training))
    assert list(rows_of(few.splits["validation"])) == list(rows_of(many.splits["validation"]))


# Splits


@pytest.mark.parametrize("settings", [(), ("data.split.group=patient_id",)])
def test_no_group_is_on_both_sides(settings):
    patients = np.random.default_rng(1).integers(0, 2000, ROWS)
    trained, held = split_table(save(draw_table().with_columns(patient_id=patients)), *settings)
    assert set(trained["patient_id"]).isdisjoint(held["patient_id"])
    assert len(trained) > 0.85 * ROWS


@pytest.mark.parametrize("settings", [(), ("data.split.time=day",), ("data.split.folds=3",)])
def test_training_ends_before_validation_begins(settings):
    trained, held = split_table(save(draw_table().with_columns(day=np.arange(ROWS) // 7)), *settings)
    assert trained["day"].max() == pytest.approx(held["day"].min() - 1, abs=0)
    assert len(trained) == 7 * held["day"].min()


def test_groups_that_start_earlier_keep_their_later_rows():
    patients = np.random.default_rng(1).integers(0, 60, ROWS)
    trained, held = split_table(
        save(draw_table().with_columns(day=np.arange(ROWS) // 7, patient_id=patients))
    )
    assert set(trained["patient_id"]).isdisjoint(held["patient_id"])
    assert len(trained) > 0.8 * ROWS


def test_copies_that_the_sample_does_not_show_stay_out_of_training():
    table = draw_table()
    held_once = split_table(save(table))[1][:2]
    table = pl.concat([table, held_once])  # the first rows keep their lots
    trained, held = split_table(save(table))
    assert set(held_once["a"]) & set(held["a"])
    assert set(trained["a"]).isdisjoint(held["a"])


def test_rows_that_are_equal_by_chance_are_trained_on():
    table = draw_table().with_columns(pl.col("a", "b").round(0))
    trained, held = split_table(save(table))
    assert len(trained) + len(held) == ROWS


# Training


@given(st.integers(1, 30_000), st.integers(500, 9000), st.integers(0, 3))
def test_a_pass_has_every_row_in_epochs_of_one_size(count, most, number):
    sampler = BlockSampler(*[Split.whole(Samples(count, {}))] * 2, most)
    parts = sampler.epochs_per_pass
    epochs = [sampler.narrow_to_epoch(5, number * parts + part + 1).indices for part in range(parts)]
    assert {len(each) for each in epochs} == {sampler.epoch_size}
    assert sampler.epoch_size <= most
    assert np.array_equal(np.unique(np.concatenate(epochs)), np.arange(count))


def test_an_epoch_reads_blocks_from_all_over_the_table():
    sampler = BlockSampler(*[Split.whole(Samples(2_000_000, {}))] * 2, 200_000)
    rows = sampler.narrow_to_epoch(0, 3).indices
    assert np.count_nonzero(np.diff(rows) != 1) <= 2050
    assert np.bincount(rows // 100_000) == pytest.approx(10_000, rel=0.03)


def test_a_table_sorted_by_its_target_trains_as_well_as_a_shuffled_one(stackfit):
    draw_table(9000)[ROWS:].head(1500).write_parquet("test.parquet")
    scores = []
    for table in (draw_table(), draw_table().sort("y")):
        save(table)
        settings = (*LARGE, *QUICK, "train.epochs=1", "optimizer.lr=0.05", "data.test=test.parquet")
        stackfit("train", *settings, "--out", f"run{len(scores)}")
        scores.append(json.loads(Path(f"run{len(scores)}/metrics.json").read_text())["test"]["y"]["accuracy"])
    assert scores[1] == pytest.approx(scores[0], abs=0.02)
    assert scores[1] > 0.95


@pytest.mark.parametrize("settings", [(), ("train.balance=true", "schedule=plateau", "schedule.patience=0")])
def test_a_long_pass_is_validated_on_the_way_and_resumes_exactly(stackfit, signal_at, settings):
    save(draw_table())
    whole = stackfit("train", *LARGE, *QUICK, *settings, "--out", "whole")
    assert whole.says("5,950 train, 50 validation")
    assert whole.says("6 epochs of 1/3 of the rows each")
    assert whole.says(r"Cache: [\d.]+ kB in .*cache")
    assert "Cache:" not in Path("whole/report.html").read_text()
    signal_at(47)
    stackfit("train", *LARGE, *QUICK, *settings, "--out", "broken", status=143)
    entries = list_entries()
    stackfit("resume", "broken")
    assert list_entries() == entries
    lasts = [torch.load(f"{each}/last.ckpt", weights_only=True)["weights"] for each in ("whole", "broken")]
    torch.testing.assert_close(*lasts, rtol=0, atol=0)


def test_a_stored_run_is_scored_on_its_validation_rows_until_any_row_changes(stackfit):
    table = save(draw_table())
    stackfit("train", *LARGE, *QUICK, "--out", "run")
    stored = json.loads(Path("run/metrics.json").read_text())["validation"]["y"]
    for bound in ((), ("data.cells_in_memory=null",)):
        assert stackfit("evaluate", "run", *bound, "--json").json["y"] == pytest.approx(stored)
    stackfit("evaluate", "run", "--predictions", "held.csv")
    held = pl.read_csv("held.csv")
    assert held["y_actual"].to_list() == table["y"][held["row"] - 1].to_list()
    table[ROWS - 1, "a"] = 0.0
    save(table)
    assert stackfit("evaluate", "run", status=2).says("has changed since training")


def test_a_large_source_is_predicted_whole_and_scored_on_a_sample_unless_told(stackfit):
    table = save(draw_table())
    stackfit("train", *LARGE, *QUICK, "--out", "run")
    stackfit("predict", "run", "parts", "--keep", "a", "--out", "all.parquet")
    found = pl.read_parquet("all.parquet")
    assert found["a"].equals(table["a"])
    assert stackfit("evaluate", "run", "--data", "parts").says("only 500 of the 6,000 rows are scored")
    scores = stackfit("evaluate", "run", "data.cells_in_memory=null", "--data", "parts", "--json").json
    assert scores["y"]["accuracy"] == pytest.approx((found["y"] == table["y"]).mean())


def test_two_processes_share_the_cache_and_match_one(stackfit):
    save(draw_table())
    for devices in (1, 2):
        settings = ("optimizer=sgd", "train.accelerator=cpu", f"train.devices={devices}")
        stackfit("train", *LARGE, *QUICK, *settings, "--out", f"run{devices}")
    assert len(list_entries()) == 2
    weights = [api.load(f"run{devices}").checkpoint.weights for devices in (1, 2)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


def test_the_trials_of_a_sweep_share_their_entries(stackfit, trials_in_process):
    save(draw_table())
    stackfit("train", "-m", *LARGE, *QUICK, "optimizer.lr=0.01,0.03", "sweep.folds=2", "--out", "sweep")
    assert len(list_entries()) == 3  # the sample, and the rows of each fold
    assert len(pl.read_csv("sweep/out_of_fold.csv")) == SAMPLE
    assert "500 of its 6,000 rows" in Path("sweep/report.html").read_text()
    assert len(api.load("sweep").predict(draw_table(5))) == 5


# The cache


def write_bytes(count, calls=None):
    def write(entry):
        if calls is not None:
            calls.append(count)
        entry.append("content", bytes(count))

    return write


def fill(key, count=1000, calls=None):
    with cache.open_entry(key, write_bytes(count, calls)) as folder:
        return folder


def test_many_askers_wait_for_one_writer():
    calls = []
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(lambda _: fill("same", calls=calls), range(8)))
    assert len(calls) == 1
    assert (folder / "content").stat().st_size == 1000


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_only_its_owner_can_read_the_cache():
    fill("key")
    assert not any(
        stat.S_IMODE(path.stat().st_mode) & 0o077
        for path in (cache.find_root(), *cache.find_root().rglob("*"))
    )


def test_an_entry_that_lost_a_part_is_written_again():
    calls = []
    (fill("key", calls=calls) / "content").write_bytes(b"cut")
    assert (fill("key", calls=calls) / "content").stat().st_size == 1000
    assert len(calls) == 2


def test_the_entry_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setenv("STACKFIT_CACHE_GB", "2.5e-6")
    first, second = fill("first"), fill("second")
    os.utime(second, (0, 0))
    third = fill("third")
    assert list_entries() == sorted([first, third])


def test_a_table_beyond_the_limit_and_a_full_disk_are_clear_errors(stackfit, monkeypatch):
    save(draw_table())
    monkeypatch.setenv("STACKFIT_CACHE_GB", "0.0001")
    assert stackfit("check", *LARGE, status=1).says("raise STACKFIT_CACHE_GB")
    monkeypatch.delenv("STACKFIT_CACHE_GB")

    def run_out_of_space(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", run_out_of_space)
    assert stackfit("check", *LARGE, status=1).says("cannot keep this large table in .*: No space left")
    assert not list(cache.find_root().glob("*.part"))


def test_a_folder_of_text_tables_is_pointed_to_a_pattern(stackfit):
    Path("days").mkdir()
    draw_table(50).write_csv("days/first.csv")
    assert stackfit("check", "data.train=days", "data.target=y", status=2).says(
        r"pattern, such as `.*days.\*\.csv`"
    )
