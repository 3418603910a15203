"""Which type a training column gets, and which columns are left out."""

from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_series_equal
from pydantic import TypeAdapter

from layers.errors import InputError
from trainer.data.column_types import Category, ColumnType, Date, Number, Vector
from trainer.readers.tables.cells.labels import as_training_dtype

ROWS = range(30)
SHUFFLED = [n * 7 % 30 + 100 for n in ROWS]


@pytest.mark.parametrize(
    ("cells", "type"),
    [
        (["1", "NA", "?", "-", "2"], "number"),
        (SHUFFLED, "number"),
        (range(1990, 2020), "number"),
        ([f"2024-01-{n + 1:02}" for n in ROWS], "date"),
        (["true", "false"] * 15, "category"),
        (["1st", "2nd", "10-19"] * 10, "category"),
        (["the nest was never seen", "not enough blood was drawn"] * 15, "category"),
        ([f"the parcel came {n} days late" for n in ROWS], "text"),
        ([f"这个包裹晚到了{n}天而且已经破损" for n in ROWS], "text"),
        ([f"photos/{n}.JPG" for n in ROWS], "image"),
    ],
)
def test_input_types(learn, column, cells, type):
    assert learn(column(cells)).types["x"].type == type


@pytest.mark.parametrize(
    ("cells", "type"),
    [
        (range(20), "category"),
        (["0.0", "1.0", ""], "category"),
        (range(21), "number"),
        (["0.5", "1"], "number"),
        ([f"the parcel came {n} days late" for n in ROWS], "category"),
    ],
)
def test_target_types(learn, column, cells, type):
    assert learn(column(cells), targets=["x"]).types["x"].type == type


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", ROWS, "numbers the rows"),
        ("PassengerId", SHUFFLED, "identifier"),
        ("", SHUFFLED, "identifier"),
        ("animal_id", [f"N{n}" for n in ROWS], "identifier"),
        ("x", [f"A-{n}x" for n in ROWS], "its own value"),
        ("x", [f"Smith{chr(97 + n % 26)}{n}, Mr. John Paul" for n in ROWS], "its own value"),
        ("x", ["", "NA"] * 15, "empty"),
    ],
)
def test_useless_columns_are_left_out_unless_required(learn, column, name, cells, reason):
    text, name = column(cells, name), name or "column_1"
    learnt = learn(text)
    assert reason in learnt.left_out[name]
    assert learnt.table.frame.columns == list(learnt.types) == ["y"]
    assert list(learn(text, required=[name]).types) == [name, "y"]


@pytest.mark.parametrize(("name", "cells"), [("acid", SHUFFLED), ("store_id", [1, 2, 3] * 10)])
def test_measurements_and_shared_keys_stay(learn, column, name, cells):
    assert not learn(column(cells, name)).left_out


def test_declared_types_override_inference(learn):
    learnt = learn("A,b,y\n1,20240102,0\nx,20240103,1\n", declared={"a": "text", "b": "date", "y": "number"})
    assert learnt.table.frame.schema == {"a": pl.String, "b": pl.Datetime("us"), "y": pl.Float64}


def test_ignored_columns_are_not_parsed(learn):
    learnt = learn("X,y\n1,a\n2,a\noops,a\n", ignore=["x"])
    assert (list(learnt.types), learnt.left_out) == (["y"], {})


def test_types_survive_as_plain_data(learn):
    types = learn("x;day;y\n1,5;25.01.2024;01\n").types
    stored = {name: type.to_dict() for name, type in types.items()}
    assert (stored["x"]["decimal"], stored["day"]["day_first"], stored["y"]["spellings"]) == (
        ",",
        True,
        ["01"],
    )
    assert TypeAdapter(dict[str, ColumnType]).validate_python(stored) == types


def test_an_identifier_that_repeats_is_left_out_but_kept_for_grouping(learn, column):
    learnt = learn(column([n % 20 + 500 for n in ROWS], "patient_id"))
    assert list(learnt.left_out) == ["patient_id"]
    assert learnt.types["patient_id"].type == "category"
    assert learnt.table.frame["patient_id"][0] == "500"


def test_known_types_are_not_inferred_again(learn):
    known = {"x": Number(), "day": Date(day_first=True), "y": Category(spellings=["1"], match_case=True)}
    learnt = learn("x\tday\ty\n987\t24-03-25\t1.0\n1.250\t24-03-26\tNA\n", known=known)
    assert learnt.types == known
    assert learnt.table.frame.rows() == [
        (987, datetime(2025, 3, 24), "1"),
        (1.25, datetime(2026, 3, 24), None),
    ]
    assert not learnt.evidence


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([[1.5, 2], [3.0, -4], None]),
        pl.Series([[1.5, 2], [3.0, -4], None], dtype=pl.Array(pl.Float32, 2)),
        pl.Series(["1.5 2", "3 -4", "NA"]),
        pl.Series(["[1.5, 2]", "[3, -4]", "[]"]),
        pl.Series(["[1.5 2. ]", "[ 3.e+00\n -4.]", None]),
    ],
)
def test_vectors(learn, read, cells):
    frame, vectors = pl.DataFrame({"x": cells, "y": "a"}), [[1.5, 2], [3, -4], None]
    learnt = learn(frame)
    assert learnt.types["x"] == Vector(length=2)
    assert learnt.table.frame["x"].dtype == pl.List(pl.Float64)
    assert learnt.table.frame["x"].to_list() == read(frame, learnt.types)["x"] == vectors


@pytest.mark.parametrize(
    ("columns", "type"),
    [
        ({"x": [[1, 2], [3, 4]]}, "vector"),
        ({"x": ["0 255 3", "12 7 0"]}, "vector"),
        ({"x": [[1, 2], [3]]}, "tokens"),
        ({"x": [[1, 2], [3, 4]], "words": [["to", "be"], ["or", "not"]]}, "tokens"),
        ({"x": ["1 234", "12 345"]}, "number"),
        ({"x": ["555 123 4567", "555 867 5309"]}, "category"),
        ({"x": ["020 7946 0958", "020 7946 0111"]}, "category"),
    ],
)
def test_whole_numbers_side_by_side(learn, columns, type):
    assert learn(pl.DataFrame(columns | {"y": "a"})).types["x"].type == type


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1.5 2 3", r":4: column `x` holds vectors of 2 numbers, but this one has 3\n.*same count"),
        ("1.5 two", ":4: `two` in a vector of column `x`"),
        ("1.5 inf", ":4: `inf` in a vector of column `x`"),
    ],
)
def test_a_wrong_vector_is_refused_with_its_line(learn, column, last, message):
    with pytest.raises(InputError, match=message):
        learn(column(["0.5 1", "2 0.5", last]))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pl.Series([3, 1], dtype=pl.UInt8), pl.Series([3, 1], dtype=pl.UInt8)),
        (pl.Series([1.0, 0.0]), pl.Series([1.0, 0.0])),
        (pl.Series([True, False]), pl.Series([True, False])),
        (pl.Series(["-1", "2"]), pl.Series([-1, 2])),
        (pl.Series(["True", "False"]), pl.Series([True, False])),
        (pl.Series(["01", "2"]), pl.Series(["01", "2"])),
        (pl.Series(["+1", "-1"]), pl.Series(["+1", "-1"])),
    ],
)
def test_labels_return_to_the_training_columns_dtype(learn, labels, expected):
    learnt = learn(pl.DataFrame({"y": labels}))
    found, type = learnt.table.frame["y"], learnt.types["y"]
    assert_series_equal(as_training_dtype(found, type), expected, check_names=False)
    assert as_training_dtype(found.implode(), type).to_list() == [expected.to_list()]
