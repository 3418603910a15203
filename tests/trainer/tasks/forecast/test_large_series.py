"""Forecasts from a table beyond `data.cells_in_memory`, which is set so low here that 40 short series are many."""

import gc
import json
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from trainer.config.composition import compose
from trainer.dataset.sampler import sampler_for
from trainer.job.preparation import prepare
from trainer.readers.tables.files import opening

pytestmark = pytest.mark.usefixtures("small_chunks")

SERIES, DAYS, HORIZON, FIRST = 40, 80, 4, date(2024, 1, 1)
LARGE, WHOLE = "data.cells_in_memory=38400", "data.cells_in_memory=null"
RUN = ("data.train=sales.csv", "data.target=units", f"data.forecast={{time:day,id:shop,horizon:{HORIZON}}}")
QUICK = ("network.layers=[flatten,{type:dense,units:8},relu,head]", "train.epochs=2", "train.batch_size=256")


def draw_sales(days=DAYS):
    """Rows in the order of their days, as a till exports them. Shops open on different days, and a few close early."""
    random = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(days * SERIES), SERIES)
    table = pl.DataFrame(
        {
            "day": [FIRST + timedelta(int(each)) for each in day],
            "shop": [f"shop {each}" for each in shop],
            "price": random.normal(5, 1, len(day)).round(2),
            "units": (50 + shop + 9 * np.sin(day * 2 * np.pi / 7) + random.normal(0, 1, len(day))).round(3),
        }
    )
    return table.filter((day >= shop % 5) & ((shop % 11 != 3) | (day < 50)))


def thin_out(table):
    """Leave out some of the rows as days without sales. One shop alone sells on the last two days."""
    is_late = table["day"] >= table["day"].max() - timedelta(1)
    is_sold = pl.Series(np.random.default_rng(1).random(len(table)) < 0.85)
    return table.filter((is_sold & ~is_late) | (table["shop"] == "shop 27"))


def load(*settings):
    return prepare(compose(None, [*RUN, *settings])).dataset


def list_windows(split):
    """Each window's history of targets and its horizon, in sorted rows."""
    taken = sampler_for(split).take(split.rows)
    windows = np.nan_to_num(np.hstack([taken.inputs["history"][..., 0], taken.targets["units"]]), nan=-1)
    return windows[np.lexsort(windows.T)]


@pytest.mark.parametrize(
    "settings",
    [(), ("data.forecast.gaps=zero",), ("data.forecast.cut=own",), ("data.split={folds:2,fold:0}",)],
)
def test_the_cache_has_the_windows_that_the_table_gives_in_memory(settings):
    sales = draw_sales()
    (thin_out(sales) if "data.forecast.gaps=zero" in settings else sales).write_csv("sales.csv")
    large, whole = (load(bound, "data.forecast.history=10", *settings) for bound in (LARGE, WHOLE))
    assert len(large.splits["train"]) < len(large.training) / 3
    assert large.split_reason == whole.split_reason
    np.testing.assert_array_equal(list_windows(large.training), list_windows(whole.training))
    held = {each.tobytes() for each in list_windows(whole.splits["validation"])}
    assert {each.tobytes() for each in list_windows(large.splits["validation"])} < held


def test_the_sample_is_the_same_in_any_order_of_rows_and_any_spelling_of_ids():
    sales = draw_sales()
    sales.write_csv("sales.csv")
    spaced = pl.when(pl.col("price") > 5).then(pl.col("shop").str.replace(" ", "  ")).otherwise("shop")
    sales.sample(fraction=1, shuffle=True, seed=0).with_columns(shop=spaced).write_csv("mixed.csv")
    tidy, mixed = load(LARGE), load(LARGE, "data.train=mixed.csv")
    np.testing.assert_array_equal(*(list_windows(each.splits["validation"]) for each in (tidy, mixed)))
    np.testing.assert_array_equal(list_windows(tidy.training), list_windows(mixed.training))


@pytest.mark.parametrize(
    ("column", "cell", "settings", "message"),
    [
        ("units", "7oops", (), "7oops"),
        ("shop", None, (), "`shop` is blank"),
        ("day", "2024-01-30", (), r"is also at .*sales\.csv"),
        ("units", "-3", ("network.layers.head.loss=tweedie",), "-3"),
    ],
)
def test_a_bad_cell_of_a_series_outside_the_sample_is_named(stackfit, column, cell, settings, message):
    sales = draw_sales().cast(pl.String)
    sales.write_csv("sales.csv")
    sampled = load(LARGE).splits["train"].samples.grid.ids["shop"]
    row = (~sales["shop"].is_in(sampled.implode())).arg_true()[-1]
    sales[row, column] = cell
    sales.write_csv("sales.csv")
    assert stackfit("check", *RUN, LARGE, *settings, status=2).says(rf"sales\.csv:{row + 2}: .*{message}")


def test_a_limit_draws_windows_from_the_sample_or_from_all_series():
    draw_sales().write_csv("sales.csv")
    assert len(load(LARGE, "data.limit=100").training) == 100
    assert len(load(LARGE, "data.limit=1200").training) == pytest.approx(1200, rel=0.15)


def test_a_lone_series_is_held_whole():
    pl.DataFrame({"day": range(3000), "units": np.sin(np.arange(3000))}).write_csv("sales.csv")
    assert load(LARGE, "data.forecast.id=null").large is None


def test_a_run_says_what_it_sampled_and_resumes_exactly(stackfit, signal_at):
    draw_sales().write_csv("sales.csv")
    whole = stackfit("train", *RUN, LARGE, *QUICK, "--out", "whole")
    assert whole.says("Series: 40,")
    assert whole.says(r"come from \d of its 40 series")
    signal_at(11)
    stackfit("train", *RUN, LARGE, *QUICK, "--out", "broken", status=143)
    stackfit("resume", "broken")
    lasts = [torch.load(f"{each}/last.ckpt", weights_only=True)["weights"] for each in ("whole", "broken")]
    torch.testing.assert_close(*lasts, rtol=0, atol=0)


@pytest.mark.parametrize("gaps", ["missing", "zero"])
def test_a_large_history_gets_the_forecasts_that_it_gets_in_memory(stackfit, gaps):
    sales = thin_out(draw_sales()) if gaps == "zero" else draw_sales()
    sales.write_csv("sales.csv")
    settings = (f"data.forecast.gaps={gaps}", "network.layers.head.loss=quantile")
    stackfit("train", *RUN, LARGE, *QUICK, *settings, "--out", "run")
    shops = ["new shop", *sales["shop"].unique(maintain_order=True), "yet another"]
    days = pl.DataFrame({"day": [FIRST + timedelta(DAYS + each) for each in (2, 0)]})
    days.join(pl.DataFrame({"shop": shops}), how="cross").write_csv("plan.csv")
    for plan in ((), ("--future", "plan.csv")):
        notes = []
        for name, bound in (("large", LARGE), ("whole", WHOLE)):
            done = stackfit("predict", "run", "sales.csv", bound, *plan, "--out", f"{name}.csv")
            notes.append([line for line in done.err.splitlines() if "no forecast" in line])
        assert_frame_equal(pl.read_csv("large.csv"), pl.read_csv("whole.csv"), rel_tol=1e-5)
        assert notes[0] == notes[1]
    assert len(pl.read_csv("large.csv")) == 2 * len(shops)
    assert "2 with no history" in notes[0][0]


@pytest.mark.parametrize("gaps", ["missing", "zero"])
def test_later_rows_are_scored_on_some_series_with_their_whole_history(stackfit, gaps):
    sales = draw_sales(DAYS + 2 * HORIZON)
    is_later = sales["day"] >= FIRST + timedelta(DAYS)
    for name, own in (("sales", sales.filter(~is_later)), ("later", sales.filter(is_later))):
        (thin_out(own) if gaps == "zero" else own).write_csv(f"{name}.csv")
    settings = ("data.test=later.csv", f"data.forecast.gaps={gaps}")
    assert stackfit("train", *RUN, LARGE, *QUICK, *settings, "--out", "run").says(
        r"only \d+ of the \d+ series"
    )
    stored = json.loads(Path("run/metrics.json").read_text())["test"]["units"]
    assert stackfit("evaluate", "run", "--json").json["units"] == pytest.approx(stored)
    for name, bound in (("some", LARGE), ("all", WHOLE)):
        stackfit("evaluate", "run", bound, "--data", "later.csv", "--predictions", f"{name}.csv")
    some, whole = pl.read_csv("some.csv"), pl.read_csv("all.csv")
    assert 0 < len(some) < len(whole)
    assert_frame_equal(some, whole.filter(pl.col("shop").is_in(some["shop"].implode())), rel_tol=1e-5)
    sales.filter(~is_later).with_columns(pl.col("units") + 1).write_csv("sales.csv")
    assert stackfit("evaluate", "run", status=2).says("has changed since training")


@pytest.mark.parametrize("bound", [LARGE, WHOLE])
def test_a_training_file_under_a_condition_serves_as_history(stackfit, bound):
    sales = draw_sales(DAYS + HORIZON)
    sales.write_csv("sales.csv")
    sales.filter(sales["day"] >= FIRST + timedelta(DAYS)).write_csv("later.csv")
    where = f"data.where=\"day < '{FIRST + timedelta(DAYS)}'\""
    stackfit("train", *RUN, bound, where, *QUICK, "data.test=later.csv", "--out", "run")
    stored = json.loads(Path("run/metrics.json").read_text())["test"]["units"]
    assert stackfit("evaluate", "run", "--data", "later.csv", "--json").json["units"] == pytest.approx(stored)


def test_a_part_is_freed_without_the_garbage_collector():
    """The command collects seldom, so a cycle would keep every part of the table in memory."""
    draw_sales().write_csv("sales.csv")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        load(LARGE)
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, pl.DataFrame | pl.Series)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_the_files_are_not_opened_again_for_each_part(monkeypatch):
    Path("days").mkdir()
    for number, part in enumerate(draw_sales().iter_slices(800)):
        part.write_csv(f"days/{number}.csv")
    opened, open_part = [], opening._open_part
    monkeypatch.setattr(
        opening, "_open_part", lambda part, *rest: opened.append(part.path) or open_part(part, *rest)
    )
    assert len(load(LARGE, "data.train=days/*.csv").training) > 1000
    assert max(Counter(opened).values()) <= 3
