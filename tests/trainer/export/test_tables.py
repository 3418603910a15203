import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest

SMALL = ({"type": "dense", "units": 8}, "batch_norm", "tanh", "head")


def test_raw_rows_give_the_labels_and_probabilities_of_predict(put, sample, train, export):
    put("train.csv", sample())
    model, exported = train({"train": "train.csv"}), export()
    assert exported.types == {"x": "float32", "z": "float32", "region": "object"}
    assert exported.outcome.says("9 made-up and 64 real rows")
    for rows in (sample(1, seed=1), sample(37, seed=2)):
        exported.assert_predicts(rows.to_dict(as_series=False), model.predict(rows))
    assert str(Path.cwd()).encode() not in exported.path.read_bytes()
    onnx.checker.check_model(exported.path, full_check=True)


def test_missing_unknown_and_respelt_cells_are_read_as_predict_reads_them(put, sample, train, export):
    put(
        "train.csv",
        sample().with_columns(
            gappy=pl.Series([None, 1.5, 2.5, -999.0] * 20),
            job=pl.Series(["?", "café", "None", "clerk"] * 20),
            zone=pl.Series(["01", "2", "3.0", "2"] * 20),
            member=pl.Series(["TRUE", "FALSE"] * 40),
        ),
    )
    data = {"train": "train.csv", "types": {"zone": "category", "member": "category"}}
    model = train(data | {"format": {"missing": ["-999", "unknown"]}}, *SMALL)
    cells = {
        "x": [np.nan, 1, 2, 3, 4, 5, 6, 7],
        "z": [0.5] * 8,
        "gappy": [np.nan, -999, 2, 3, 4, 5, 6, 7],
        "region": ["", "west", "NA", "north", "south", "North", "?", "north"],
        "job": ["?", "", "unknown", "None", "none", "cafe\u0301", "pilot", "N/A"],
        "zone": ["1", "01", "2.0", "3", "3,00", "4", "", "true"],
        "member": ["true", "False", "1", "0", "TRUE", "yes", "", "1.0"],
    }
    export().assert_predicts(cells, model.predict(pl.DataFrame(cells, strict=False)))


def test_dates_and_far_off_numbers_go_in_as_float64(put, sample, train, export):
    moments = [datetime(2021, 1, 1) + timedelta(days=9 * i, minutes=37 * i) for i in range(80)]
    rows = sample().with_columns(when=pl.Series([None, *moments[1:]]), meter=1e9 + pl.col("z"))
    put("train.csv", rows)
    model, exported = train({"train": "train.csv"}, *SMALL), export()
    assert (exported.types["when"], exported.types["meter"]) == ("float64", "float64")
    assert "seconds since 1970" in json.loads(exported.metadata["inputs"])["when"]
    feed = rows.with_columns(pl.col("when").dt.epoch("s")).to_dict(as_series=False)
    exported.assert_predicts(feed, model.predict(rows))


@pytest.mark.parametrize("precision", ["32", "64"])
def test_an_ensemble_answers_for_each_target_in_its_own_units(put, sample, train, export, precision):
    rows = sample(targets=("grade", "price")).with_columns(pl.col("price") + 1e9)
    put("train.csv", rows)
    member = [
        {"type": "dense", "name": "a", "units": 4},
        "layer_norm",
        {"type": "concat", "from": ["layer_norm", "input"]},
        "head",
    ]
    ensemble = {"type": "ensemble", "members": 3, "layers": member}
    model = train({"train": "train.csv", "target": ["grade", "price"]}, ensemble, precision=precision)
    exported, feed, predicted = export(), rows.to_dict(as_series=False), model.predict(rows)
    exported.assert_predicts(feed, predicted, "grade")
    np.testing.assert_allclose(exported(feed)["price.value"], predicted["price"], atol=1e-3, rtol=0)


def test_a_column_named_like_an_output_or_a_layer_gives_way(put, sample, train, export):
    rows = sample().rename({"x": "label.label", "z": "numbers", "region": 'it\'s "odd"'})
    put("train.csv", rows)
    model = train({"train": "train.csv"}, {"type": "dense", "units": 2}, "softmax", "output")
    feed = rows.rename({"label.label": "label.label_"}).to_dict(as_series=False)
    export().assert_predicts(feed, model.predict(rows))
