from pathlib import Path

import polars as pl
import pytest

import stackfit as front_door


def test_predictions_carry_the_id_and_keep_the_order(fit, stackfit, put, sample):
    folder, ids = fit().folder, ["09", "03", "b", "01"]
    put("new.csv", sample(4).select("region", "z", "x", id=pl.Series(ids)))
    stackfit("predict", folder, "new.csv", "--out", "out.csv")
    written = pl.read_csv("out.csv")
    assert written.columns == ["id", "label", "label_p_no", "label_p_yes"]
    assert written["id"].to_list() == ids
    assert written["label_p_yes"].to_list() == pytest.approx(
        front_door.load(folder).predict(sample(4))["label_p_yes"].to_list()
    )


def test_a_named_id_is_carried_and_never_learnt_from(fit, stackfit, sample):
    run = fit("data.id=region")
    stackfit("predict", run.folder, "train.csv", "--out", "out.parquet")
    assert pl.read_parquet("out.parquet")["region"].equals(sample()["region"])
    assert "region" not in front_door.load(run.folder).encoding.input_fields


def test_an_unseen_category_gets_one_warning_and_is_no_known_one(fit, stackfit, put):
    put("new.csv", "x,z,region\n5,0,north\n5,0,south\n5,0,west\n")
    (warning,) = stackfit("predict", fit().folder, "new.csv", "--out", "out.csv").err.splitlines()
    assert all(part in warning for part in ("`region`", "`west` (1)"))
    assert pl.read_csv("out.csv")["label_p_yes"].n_unique() == 3


def test_a_missing_input_is_named_and_nothing_is_written(fit, stackfit, put, sample):
    put("new.csv", sample().drop("z"))
    assert stackfit("predict", fit().folder, "new.csv", "--out", "out.csv", status=2).says("`z`")
    assert not list(Path().glob("*out.csv*"))


def test_the_input_is_never_overwritten(fit, stackfit):
    assert stackfit("predict", fit().folder, "train.csv", "--out", "train.csv", status=2).says(
        "one of the inputs"
    )


def test_a_missing_value_in_a_table_of_one_column_keeps_its_row(fit, stackfit, put):
    run = fit("data.ignore=[z,region]")
    stackfit("predict", run.folder, put("new.csv", 'x\n""\n1\n""\n9\n\n'), "--out", "out.csv")
    first, low, gap, high = pl.read_csv("out.csv")["label_p_yes"]
    assert first == gap
    assert min(low, high) < gap < max(low, high)
