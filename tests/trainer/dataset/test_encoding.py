import numpy as np
import polars as pl
import pytest
import torch

import stackfit as front_door


def changed(frame, row, **cells):
    frame = frame.clone()
    for name, value in cells.items():
        frame[row, name] = value
    return frame


def test_test_rows_change_nothing_that_is_stored(fit, put, sample):
    put("test.csv", sample(20, seed=1))
    usual = fit("data.test=test.csv").stored()
    put("test.csv", changed(sample(20, seed=1), 3, x=1e9, region="moon"))
    extreme = fit("data.test=test.csv").stored()
    assert extreme["encoding"] == usual["encoding"]
    torch.testing.assert_close(extreme["weights"], usual["weights"], rtol=0, atol=0)


def test_held_out_rows_teach_the_encoders_nothing(job, put, sample):
    usual = job().dataset
    put("train.csv", changed(sample(), int(usual.splits["validation"].rows[0]), x=None, region="moon"))
    assert job().dataset.encoding == usual.encoding


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_table_gives_the_same_data_however_it_is_separated(job, put, sample, separator):
    frame = sample().with_columns(pl.col("region") + ", inland")
    put("train.csv", frame)
    usual = job().dataset
    put("train.csv", frame.write_csv(separator=separator, include_bom=True))
    other = job().dataset
    assert (other.digest, other.encoding.treatments()) == (usual.digest, usual.encoding.treatments())


def test_a_missing_column_lists_those_found(stackfit, run_file):
    error = stackfit("check", run_file, "data.target=outcome", status=2).err
    assert all(f"`{name}`" in error for name in ("outcome", "x", "region", "label"))


def test_a_lone_decimal_comma_is_refused_with_its_row(stackfit, run_file, put, sample):
    put("train.csv", changed(sample().cast({"x": pl.String}), 40, x="12,5"))
    assert stackfit("check", run_file, status=2).says(r"train.csv:42: .*12,5")


def test_gaps_and_constant_columns_keep_the_loss_finite_and_are_counted(fit, put, sample):
    gaps = pl.Series(np.arange(80) % 20 == 0)
    put("train.csv", sample().with_columns(pl.when(~gaps).then(pl.col("x", "region")), flat=pl.lit(0.5)))
    run = fit()
    assert np.isfinite(run.history["train_loss"].to_numpy()).all()
    assert "8 missing values, in `region` (4), `x` (4)" in run.printed


def test_a_gap_stands_for_the_median_of_the_training_rows(fit, job, sample):
    median = sample()["x"].gather(job().dataset.splits["train"].rows).quantile(0.5, "lower")
    rows = pl.DataFrame({"x": [None, median], "z": [0.5, 0.5], "region": ["north", "north"]})
    gap, filled = front_door.load(fit().folder).predict(rows)["label_p_yes"]
    assert gap == pytest.approx(filled, abs=1e-6)


def test_a_column_that_was_constant_contributes_nothing_later(fit, put, sample):
    put("train.csv", sample().with_columns(flat=pl.lit(0.5)))
    model = front_door.load(fit().folder)
    assert model.predict(sample().with_columns(flat=1e6)).equals(
        model.predict(sample().with_columns(flat=0.5))
    )


def test_a_blank_target_is_left_out_and_never_filled(job, put, sample):
    put("train.csv", changed(sample(), 5, label=None))
    dataset = job().dataset
    assert sum(map(len, dataset.splits.values())) == 79
    assert any("1 row with a blank target" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("values", "overrides", "treatment"),
    [(20, [], "classification"), (60, [], "regression"), (3, ["data.types.label=number"], "regression")],
)
def test_few_whole_numbers_are_classes_unless_declared(job, put, sample, values, overrides, treatment):
    put("train.csv", sample().with_columns(label=pl.Series(np.arange(80) % values)))
    assert treatment in job(*overrides).dataset.encoding.treatments()["label"]


def test_identifiers_and_ignored_columns_are_left_out_with_a_message(stackfit, run_file, put, sample):
    put("train.csv", sample().with_row_index("user_id"))
    fields = stackfit("check", run_file, "data.ignore=z", "--json").json["fields"]
    assert {name for name, text in fields.items() if text.startswith("left out: ")} == {"user_id", "z"}


def test_the_order_of_the_columns_changes_no_prediction(fit, put, sample):
    table = sample().with_columns(side=pl.Series(["left", "right"] * 40))
    put("train.csv", table)
    first = front_door.load(fit().folder).predict(table)
    put("train.csv", table.select(reversed(table.columns)))
    assert front_door.load(fit().folder).predict(table).equals(first)


def test_a_network_that_reshapes_its_numbers_gets_them_in_the_order_of_the_file(job, put, sample):
    put("train.csv", sample().select("z", "x", "label"))
    layers = "network.layers=[{type:reshape,shape:[2,1]},global_pool,head]"
    assert job(layers).dataset.encoding.input_fields == ["z", "x"]
    assert job().dataset.encoding.input_fields == ["x", "z"]
