"""Forecasts are validated without leaks, know what an absent row means, and keep every digit of their series."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import stackfit as api
from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.dataset.loading import load_dataset, loader_for

START = date(2024, 1, 1)
LINEAR = ["network.layers=[flatten,head]", "train.accelerator=cpu"]


def daily(values, name="a", first=0, every=1):
    days = [START + timedelta(first + every * step) for step in range(len(values))]
    return pl.DataFrame({"s": name, "t": days, "y": np.asarray(values, float)})


def weekly_wave(days, seed=0):
    return 10 * np.sin(np.arange(days) * 2 * np.pi / 7) + np.random.default_rng(seed).normal(0, 0.3, days)


@pytest.fixture
def load(tmp_path):
    def make(frame, data=None, **forecast):
        frame.write_csv(tmp_path / "train.csv")
        forecast = {"time": "t", "id": "s", "horizon": 4} | forecast
        settings = {"train": str(tmp_path / "train.csv"), "target": "y", "forecast": forecast} | (data or {})
        make.data = DataConfig.parse(settings)
        return load_dataset(make.data)

    return make


def target_times(split, horizon=4):
    """The first and the last time that the split's windows are asked to forecast."""
    stored = split.samples
    lasts = np.minimum(split.rows + horizon, stored.ends[stored.grid.series[split.rows]]) - 1
    return stored.grid.times[split.rows].min(), stored.grid.times[lasts].max()


def staggered():
    walk = np.random.default_rng(0).normal(size=400).cumsum()
    return pl.concat(daily(walk[: 400 - 20 * index], f"s{index}") for index in range(12))


@pytest.mark.parametrize(
    ("time", "forecast"),
    [
        (pl.col("t"), {}),
        (pl.col("t").dt.to_string("%Y%m%d"), {}),
        (pl.col("t").cast(pl.Int64), {}),
        (pl.int_range(pl.len()).over("s"), {"cut": "shared"}),
    ],
)
def test_series_that_end_apart_are_cut_at_one_time_in_every_fold(load, time, forecast):
    frame, spans = staggered().with_columns(t=time), []
    for split in ({}, *({"folds": 3, "fold": fold} for fold in range(3))):
        splits = load(frame, {"split": split}, **forecast).splits
        spans.append(target_times(splits["validation"]))
        assert target_times(splits["train"])[1] < spans[-1][0]
    assert spans[1][1] < spans[2][0] < spans[2][1] < spans[3][0]
    assert 4 * len(load(frame, **forecast).splits["validation"]) == pytest.approx(0.1 * len(frame), rel=0.1)


def test_series_that_count_their_own_steps_hold_out_their_own_ends(load):
    validation = load(staggered().with_columns(t=pl.int_range(pl.len()).over("s"))).splits["validation"]
    assert len(set(validation.samples.grid.series[validation.rows])) == 12


def test_a_random_walk_that_all_series_share_cannot_be_forecast(stackfit):
    staggered().write_csv("walk.csv")
    forecast = "data.forecast={time:t,id:s,horizon:4,season:1}"
    stackfit("train", "data.train=walk.csv", "data.target=y", forecast, "train.epochs=12", "--out", "run")
    stackfit("evaluate", "run", "--predictions", "scored.csv")
    scored = pl.read_csv("scored.csv", try_parse_dates=True)
    before = staggered().select("s", t_origin=pl.col("t") + timedelta(1), naive="y")
    scored = scored.join(before, ["s", "t_origin"])
    errors = {name: (scored[name] - scored["y_actual"]).abs().mean() for name in ("y", "naive")}
    assert errors["y"] > 0.9 * errors["naive"]


def sales(share=0.3, amounts=lambda random: 1 + random.poisson(4, 280)):
    random = np.random.default_rng(0)
    return pl.concat(daily(amounts(random) * (random.random(280) < share), name) for name in "abcdef")


@pytest.mark.parametrize(
    "frame",
    [
        sales(),
        sales(0.04),
        sales(0.85),
        sales(amounts=lambda random: np.ones(280)),
        sales(amounts=lambda random: random.uniform(20, 90, 280)),
    ],
)
def test_an_export_without_its_zeros_stops_and_both_remedies_work(load, frame):
    export = frame.filter(pl.col("y") > 0)
    with pytest.raises(InputError, match=r"(?s)`y` is never 0.*`data.forecast.gaps` to `zero`"):
        load(export)
    assert "every day." in load(export, gaps="missing").summary
    whole = frame.filter(pl.col("y").cum_sum().over("s") > 0, pl.col("t") <= export["t"].max())
    filled = load(export, gaps="zero").splits["train"].samples
    np.testing.assert_array_equal(filled.targets["y"], whole["y"])


def test_measurements_with_gaps_are_not_taken_for_such_an_export(load):
    random = np.random.default_rng(0)
    for values in (100 + weekly_wave(280), weekly_wave(280), random.poisson(2, 280)):
        assert "missing values" in load(daily(values).filter(random.random(280) > 0.3)).notes[0]


def test_with_zeros_for_gaps_all_series_go_on_together_at_their_true_rate(stackfit):
    export = sales().filter(pl.col("y") > 0)
    cut = START + timedelta(259)
    export.filter(pl.col("t") < cut).write_csv("train.csv")
    export.filter(pl.col("t") >= cut, pl.col("s") != "b").write_csv("test.csv")
    data = ["data.train=train.csv", "data.test=test.csv", "data.target=y"]
    stackfit(
        "train", *data, "data.forecast={time:t,id:s,horizon:7,gaps:zero}", "train.epochs=2", "--out", "run"
    )
    stackfit("predict", "run", "train.csv", "--out", "next.csv")
    weeks = pl.read_csv("next.csv", try_parse_dates=True).group_by("s").agg(pl.min("t"), pl.sum("y"))
    assert weeks["t"].to_list() == [cut] * 6
    assert weeks["y"].mean() == pytest.approx(7 * 0.3 * 5, rel=0.25)
    stackfit("evaluate", "run", "--predictions", "scored.csv")
    assert pl.read_csv("scored.csv").filter(s="b")["y_actual"].to_list() == [0] * 21
    groups = stackfit("evaluate", "run", "--by", "s")
    assert all(groups.says(rf"\n{name} \(3\) +y ") for name in "abcdef")


def test_a_known_column_does_not_give_away_the_days_without_a_sale(load):
    export = sales().filter(pl.col("y") > 0).with_columns(price=pl.int_range(pl.len()) % 5 + 0.5)
    stored = load(export, gaps="zero", known=["price"]).splits["train"].samples
    assert stored.grid.rows.column("price").null_count() == 0


@pytest.mark.parametrize(
    ("lengths", "history"), [([91] * 5, 60), ([91, 20, 20, 20], 60), ([300, 20, 20], 144)]
)
def test_the_history_reaches_a_season_back_however_short_other_series_are(load, lengths, history):
    frames = [
        daily(weekly_wave(length), str(index), first=7 * (max(lengths) - length), every=7)
        for index, length in enumerate(lengths)
    ]
    assert load(pl.concat(frames)).encoding.sampling["history"] == history


@pytest.mark.parametrize("spelling", ["North\u00a0Gate", "North  Gate", "North \u200bGate", "North\tGate"])
def test_an_id_with_other_spaces_is_the_same_series(load, spelling):
    frame = daily(weekly_wave(60), "North Gate")
    typed = frame.with_columns(s=pl.when(pl.int_range(60) % 29 == 1).then(pl.lit(spelling)).otherwise("s"))
    dataset = load(typed)
    assert dataset.digest == load(frame).digest
    (rows,) = loader_for(load.data).read_input_rows(typed, dataset.encoding)
    assert rows.layout.keys.rows() == [("North Gate", START + timedelta(60 + step)) for step in range(4)]


def test_scores_follow_what_the_files_hold_and_not_their_paths(stackfit):
    frame = daily(50 + weekly_wave(190)).drop("s")
    for name, rows in {"train": frame[:130], "validation": frame[130:165], "test": frame[165:]}.items():
        rows.write_csv(f"{name}.csv")
    data = [f"data.{name}={name}.csv" for name in ("train", "validation", "test")]
    stackfit(
        "train",
        *data,
        "data.target=y",
        "data.forecast={time:t,horizon:7}",
        *LINEAR,
        "train.epochs=1",
        "--out",
        "run",
    )
    stored = json.loads(Path("run/metrics.json").read_text())

    def error_on(path):
        return stackfit("evaluate", "run", "--data", path, "--json").json["y"]["mae"]

    frame[130:165].reverse().select("y", "t").write_parquet("copy.parquet")
    for path in (
        "validation.csv",
        "run/../validation.csv",
        Path("validation.csv").absolute(),
        "copy.parquet",
    ):
        assert error_on(path) == pytest.approx(stored["validation"]["y"]["mae"])
    frame[:130].reverse().write_csv("train.csv")
    assert error_on("test.csv") == pytest.approx(stored["test"]["y"]["mae"])

    frame.write_csv("whole.csv")
    for name, rows in {"validation.csv": frame[130:165], "train.csv": frame[:130]}.items():
        rows.with_columns(pl.col("y") * 10).write_csv(name)
        assert stackfit("evaluate", "run", "--data", "test.csv", status=2).says(f"{name} has changed")
        Path(name).unlink()
        assert stackfit("evaluate", "run", status=2).says(f"{name} can no longer be read")
    frame[:165].write_csv("with_history.csv")
    assert error_on("with_history.csv") == pytest.approx(stored["validation"]["y"]["mae"])


@pytest.fixture(scope="module")
def wave_model():
    frame = pl.concat(daily(level + weekly_wave(200), str(level)) for level in (50, 1e8, -5e10))
    return api.fit(frame, "y", overrides=["data.forecast={time:t,id:s,horizon:7}", *LINEAR, "train.epochs=8"])


@pytest.mark.parametrize("level", [0, 1e8, -5e10, 3e11])
def test_a_small_wave_on_a_large_level_is_forecast(wave_model, level):
    wave = weekly_wave(77, seed=1)
    forecast = wave_model.predict(daily(level + wave[:70]))["y"].to_numpy()
    assert forecast - level == pytest.approx(wave[70:], abs=1.5)
    assert wave_model.evaluate()["y"]["mae"] < 1


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_an_export_keeps_the_wave_too(wave_model, stackfit, suffix):
    wave_model.save("model.ckpt")
    stackfit("export", "model.ckpt", "--out", f"model.{suffix}")
    if suffix == "onnx":
        import onnxruntime

        history = daily(1e8 + weekly_wave(70))
        days = (START - date(1970, 1, 1)).days + np.arange(70.0, 77)
        fed = {"y.past": history["y"].to_numpy()[None, -49:], "t.future": 86_400 * days[None]}
        (values,) = onnxruntime.InferenceSession("model.onnx").run(None, fed)
        assert values[0] == pytest.approx(wave_model.predict(history)["y"].to_numpy(), abs=1e-3)


def test_no_forecast_is_infinite(wave_model):
    assert wave_model.predict(daily([1e33, -1e33] * 30))["y"].is_finite().all()
    with pytest.raises(InputError, match=r"`y` holds -?3e\+38, and a forecast takes values up to 1e\+33"):
        wave_model.predict(daily([3e38, -3e38] * 30))


def test_a_forecast_depends_on_no_other_series_and_on_no_order(wave_model):
    own, other = daily(weekly_wave(70)), daily(1e6 * weekly_wave(30), "b", first=40)
    mixed = pl.concat([other, own]).sample(fraction=1, shuffle=True, seed=0).select("y", "t", "s")
    together, alone = wave_model.predict(mixed).filter(s="a"), wave_model.predict(own)
    assert together["t"].equals(alone["t"])
    assert together["y"].to_numpy() == pytest.approx(alone["y"].to_numpy(), abs=1e-4)
