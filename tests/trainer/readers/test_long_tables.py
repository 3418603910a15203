import numpy as np
import polars as pl
import pytest

SEQUENCE = {"sequence": {"id": "unit", "order": "t"}}


def steps(units=12):
    """Unit `u` has `1 + u % 4` steps, which start at time `10 * u`."""
    return pl.DataFrame(
        {
            "unit": f"u{unit}",
            "t": 10 * unit + step,
            "x": unit + step / 8,
            "site": "abc"[unit % 3],
            "gear": ["low", "high"][step % 2],
            "label": ["ok", "worn"][unit % 2],
        }
        for unit in range(units)
        for step in range(1 + unit % 4)
    )


def units_of(split):
    series = split.samples.inputs["series"][split.rows]
    return series.values[series.starts, 0].astype(int).tolist()


def test_shuffled_rows_fall_into_ordered_samples(load, put):
    shuffled = steps().sample(fraction=1, shuffle=True, seed=0)
    split = load(put("rows.csv", shuffled), **SEQUENCE).splits["train"]
    units = [int(name[1:]) for name in shuffled["unit"].unique(maintain_order=True)]
    expected = [unit + step / 8 for unit in units for step in range(1 + unit % 4)]
    assert split.samples.inputs["series"].values[:, 0].tolist() == expected
    assert split.target("label").tolist() == [unit % 2 for unit in units]


def test_a_category_has_steps_only_if_it_varies(load, put):
    encoding = load(put("rows.csv", steps()), **SEQUENCE).encoding
    assert list(encoding.input_signatures()) == ["categories", "series", "gear"]
    assert encoding.aligned == {"gear": "series"}


def test_a_label_on_one_step_serves_the_whole_sample(load, put):
    sparse = steps().with_columns(pl.when(pl.col("unit").is_last_distinct()).then("label"))
    assert load(put("rows.csv", sparse), **SEQUENCE).splits["train"].target("label").tolist() == [0, 1] * 6


def test_a_blank_step_is_flagged(load, put):
    gappy = steps().with_columns(pl.when(pl.col("t") != 11).then("x"))
    series = load(put("rows.csv", gappy), **SEQUENCE).splits["train"].samples.inputs["series"]
    assert np.flatnonzero(series.values[:, 1]).tolist() == [2]


def test_splits_hold_out_whole_samples(load, put):
    def held(**split):
        dataset = load(put("rows.csv", steps()), validation=0.25, split=split, **SEQUENCE)
        return units_of(dataset.splits["validation"])

    assert held(time="t") == [9, 10, 11]
    assert held(group="site") in [list(range(first, 12, 3)) for first in range(3)]
    assert sorted(unit for fold in range(3) for unit in held(type="random", folds=3, fold=fold)) == list(
        range(12)
    )


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("unit", None, "test.csv:4: `unit` is blank"),
        ("t", None, "test.csv:4: `t` is blank"),
        ("t", 10, "test.csv:4: `t` repeats within `unit` u1"),
        ("label", "ok", "test.csv:3: `label` changes within `unit` u1"),
        ("site", "c", "test.csv:3: `site` changes within `unit` u1"),
    ],
)
def test_a_step_that_does_not_fit_its_sample_is_named(refusal, put, column, value, expected):
    test = steps()
    test[2, column] = value
    assert expected in refusal(put("rows.csv", steps()), test=put("test.csv", test), **SEQUENCE)


@pytest.mark.parametrize("kind", ["text", "tokens", "image"])
def test_steps_hold_only_plain_values(refusal, put, kind):
    assert "`gear` changes from step to step" in refusal(
        put("rows.csv", steps()), types={"gear": kind}, **SEQUENCE
    )


def test_targets_per_step_and_per_sample_come_back_by_id(learn, put):
    rows = steps().with_columns(wear=pl.col("x") * 1.5)
    model = learn(put("rows.csv", rows), ["label", "gear", "wear"], **SEQUENCE)
    predicted = model.predict(rows.drop("label", "gear", "wear").reverse())
    assert predicted["unit"].to_list() == [f"u{unit}" for unit in range(11, -1, -1)]
    assert (
        predicted["gear"].list.len().to_list() == predicted["wear"].list.len().to_list() == [4, 3, 2, 1] * 3
    )
    one_step = model.predict(rows.head(1))
    assert one_step["label_p_ok"][0] == pytest.approx(predicted["label_p_ok"][-1], abs=1e-5)


@pytest.mark.parametrize("target", ["unit", "t"])
def test_the_id_and_the_order_cannot_be_predicted(refusal, put, target):
    assert "cannot be a target" in refusal(put("rows.csv", steps()), target, **SEQUENCE)
