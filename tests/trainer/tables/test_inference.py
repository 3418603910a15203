"""Which type a training column gets, and which columns are left out."""

import polars as pl
import pytest
from pydantic import TypeAdapter

from trainer.tables.types import ColumnType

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
