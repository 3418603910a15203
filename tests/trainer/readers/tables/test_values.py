"""Numbers, dates and labels mean the same however they are spelt."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from layers.errors import InputError
from trainer.data.column_types import Category, ColumnType, Date, File, Number, Text, Tokens
from trainer.storage.upgrade.format_1.encodings import upgrade_column_type

seeded = settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,23,456", 123456),
        ("1.234", 1.234),
        ("0,125", 0.125),
        ("1,5E-3", 0.0015),
        ("($12.50)", -12.5),
        ("12,5 €", 12.5),
        ("\u22123", -3),
        ("3-", -3),
        ("\uff11\uff12", 12),
        ("45%", 0.45),
        ("NaN", None),
        ("None", None),
    ],
)
def test_number_spellings(read, column, cell, value):
    assert read(column([cell]), {"x": Number()}) == {"x": [value]}


@seeded
@given(cents=st.lists(st.integers(-(10**12), 10**12), min_size=1), marks=st.sampled_from([",.", ".,", " ,"]))
def test_grouped_amounts_come_back(read, column, cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert read(column(cells), {"x": Number()})["x"] == [n / 100 for n in cents]


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_stored_floats_come_back_exactly(read, values):
    assert read(pl.DataFrame({"x": values}), {"x": Number(decimal=",")}, decimal=",")["x"] == values


@pytest.mark.parametrize(
    "cell",
    [
        "25/03/2024",
        "3/25/24",
        "2024/3/25",
        "25-Mar-24",
        "Monday, March 25th, 2024",
        "25 MARCH 2024",
        "20240325",
    ],
)
def test_date_spellings(read, column, cell):
    assert read(column([cell]), {"x": Date()}) == {"x": [datetime(2024, 3, 25)]}


@seeded
@given(
    moment=st.datetimes(datetime(1900, 1, 2), datetime(2100, 1, 1)),
    minutes=st.integers(-720, 720),
    layout=st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d.%m.%Y %I:%M:%S,%f %p %z"]),
)
def test_moments_come_back_in_utc(read, column, moment, minutes, layout):
    local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=minutes)))
    assert read(column([local.strftime(layout)]), {"x": Date(day_first=True)}) == {"x": [moment]}


def test_stored_moments_come_back_in_utc(read):
    moments = pl.Series("x", [datetime(2024, 1, 1, 12)]).dt.replace_time_zone("Asia/Tokyo")
    assert read(moments.to_frame(), {"x": Date()}) == {"x": [datetime(2024, 1, 1, 3)]}


@pytest.mark.parametrize(
    ("doubtful", "telling", "setting", "value"),
    [
        ("1,234", "2,5", {"decimal": ","}, 1.234),
        ("1,234", "2.5", {"decimal": "."}, 1234),
        ("1.234", "2,5", {"decimal": ","}, 1234),
        ("01/02/2024", "25/02/2024", {"day_first": True}, datetime(2024, 2, 1)),
        ("01/02/2024", "02/25/2024", {"day_first": False}, datetime(2024, 1, 2)),
    ],
)
def test_a_doubtful_cell_is_never_guessed(learn, read, doubtful, telling, setting, value):
    alone = f"x;y\n{doubtful};a\n"
    with pytest.raises(InputError, match=f":2: `{doubtful}` in column `x`.*\n.*data.format.{min(setting)}"):
        learn(alone)
    by_own_column = learn(f"{alone}{telling};a\n")
    assert by_own_column.table.frame["x"][0] == value
    assert learn(f"x;z;y\n{doubtful};{telling};a\n").table.frame["x"][0] == value
    assert learn(alone, **setting).table.frame["x"][0] == value
    assert read(alone, by_own_column.types)["x"] == [value]


def test_a_later_file_may_be_allowed_its_own_notation(read):
    types = {"x": Number(decimal="."), "z": Number(decimal="."), "day": Date(day_first=False)}
    found = read("x;z;day\n1,234;2,5;25.01.2024\n", types, notation="file")
    assert found == {"x": [1.234], "z": [2.5], "day": [datetime(2024, 1, 25)]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], ":4: `about 3` in column `x` is not a number"),
        (["1.5", "2.5", "12,5"], ":4: `12,5` is not written like the other numbers"),
        (["1", "-inf"], ":3: `-inf` in column `x` is infinite"),
        (["1", "1e999"], ":3: `1e999` in column `x` is infinite"),
        ([*(f"{n} kg" for n in range(30)), "5 lb"], ":32: `5 lb` in column `x` is not a number"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], ":4: `2024-02-30` in column `x` is not a date"),
    ],
)
def test_stray_cells_are_refused_with_their_row(learn, column, cells, message):
    with pytest.raises(InputError, match=message):
        learn(column(cells))


def test_extra_missing_marks_match_text_and_numbers(read, column):
    assert read(column(["1", "unknown", "-999.0"]), {"x": Number()}, missing=["unknown", -999]) == {
        "x": [1, None, None]
    }


@pytest.mark.parametrize(
    ("training", "later", "labels"),
    [
        (["1", "2"], [2.0, 1.0, 3.5], ["2", "1", "3.5"]),
        (["1.0", "2.0", "1"], ["1", "2,0"], ["1.0", "2.0"]),
        (["01", "02"], [1, 2], ["01", "02"]),
        (["01", "1"], ["1", "01", "1.0"], ["1", "01", "1"]),
        (["TRUE", "FALSE"], [False, True], ["FALSE", "TRUE"]),
        (["None", "Mild", "NA"], ["None", "NA", "-"], ["None", None, None]),
        (["None", "1"], ["None", "1"], [None, "1"]),
    ],
)
def test_labels_come_back_in_their_training_spelling(learn, read, column, training, later, labels):
    types = learn(column(training), declared={"x": "category"}).types
    assert read(pl.DataFrame({"x": later}), {"x": types["x"]}) == {"x": labels}


def test_a_missing_mark_can_be_made_a_label_for_good(learn, read):
    learnt = learn("y\nNA\nZA\n", not_missing="NA")
    assert learnt.table.frame["y"].to_list() == ["NA", "ZA"]
    assert read("y\nNA\n", learnt.types) == {"y": ["NA"]}


def test_text_is_only_trimmed(read, column):
    assert read(column([" 007 ", "NA", ""]), {"x": Text()}) == {"x": ["007", "NA", None]}


def test_text_splits_into_tokens(read, column):
    assert read(column(["to  be", ""]), {"x": Tokens()}) == {"x": [["to", "be"], None]}


def test_lists_are_not_labels(read):
    with pytest.raises(InputError, match="`x` holds lists"):
        read(pl.DataFrame({"x": [["a"]]}), {"x": Category()})


def test_image_paths_start_at_the_table_or_the_working_folder(read, column, tmp_path, monkeypatch):
    assert read(column([r"pets\a.png"]), {"x": File(type="image")}) == {
        "x": [str(tmp_path / "pets" / "a.png")]
    }
    monkeypatch.chdir(tmp_path.parent)
    assert read(pl.DataFrame({"x": ["a.png"]}), {"x": File(type="image")}) == {
        "x": [str(tmp_path.parent / "a.png")]
    }


TYPED = {
    "integers": pl.Series([7, None, -2], dtype=pl.Int16),
    "floats": pl.Series([1.25, float("nan"), -999.0]),
    "decimals": pl.Series([Decimal("1.50"), None, Decimal("-999.00")]),
    "truths": pl.Series([True, None, False]),
    "days": pl.Series([date(2024, 3, 25), None, date(9999, 12, 31)]),
    "moments": pl.Series([datetime(2024, 3, 25, 1, 2, 3, 400), None, datetime(1950, 1, 1)]),
    "zoned": pl.Series([datetime(2024, 3, 25, 1), None, None]).dt.replace_time_zone("Asia/Kolkata"),
    "times": pl.Series([time(7, 37, 11), None, time(23, 59, 59, 500_000)]),
    "durations": pl.Series([timedelta(days=2, seconds=5), None, timedelta(seconds=-90.5)]),
    "labels": pl.Series(["red ", None, "NA"], dtype=pl.Categorical),
    "levels": pl.Series(["low", None, "high"], dtype=pl.Enum(["high", "low", "unused"])),
}


@pytest.mark.parametrize("name", TYPED)
def test_typed_columns_give_what_their_csv_gives(learn, read, name):
    frame = pl.DataFrame({"x": TYPED[name], "y": [1, 0, 1]})
    text = frame.with_columns(pl.col(pl.Duration).dt.to_string("iso")).write_csv()
    missing = [-999, "9999-12-31"]
    typed, written = learn(frame, missing=missing), learn(text, missing=missing)
    assert typed.table.frame.equals(written.table.frame)
    values = typed.table.frame.to_dict(as_series=False)
    assert read(text, typed.types, missing=missing) == read(frame, written.types, missing=missing) == values


@seeded
@given(st.lists(st.timedeltas(timedelta(days=-400), timedelta(days=400)), min_size=1))
def test_durations_come_back_as_seconds(read, durations):
    typed = pl.Series(durations)
    for cells in (
        typed,
        map(str, durations),
        map(str, map(pd.Timedelta, durations)),
        typed.dt.to_string("iso"),
    ):
        found = read(pl.DataFrame({"x": list(cells)}), {"x": Number(clock="hours")})["x"]
        assert found == pytest.approx([each.total_seconds() for each in durations], rel=0, abs=1e-6)


@seeded
@given(st.lists(st.text("0123456789.,:-+ /eKmhTP$%[]()é\x1b", max_size=9), min_size=1), st.booleans())
def test_any_cells_are_read_or_refused_in_a_sentence(learn, cells, is_target):
    frame = pl.DataFrame({"x": cells * 2, "y": "a"})
    try:
        outcome = learn(frame, targets=["x" if is_target else "y"]).table.frame.height
    except InputError as error:
        outcome = frame.height if "`x`" in str(error) and "\x1b" not in str(error) else error
    assert outcome == frame.height


def test_a_late_word_turns_earlier_numbers_into_labels_as_they_were_written(learn):
    cells = ["1", "2,5"] * 60_000 + ["more"] * 5_000
    assert set(learn(pl.DataFrame({"x": cells, "y": "a"})).table.frame["x"]) == {"1", "2,5", "more"}


def test_types_of_format_1_read_as_they_did(read):
    stored = {
        "label": {"type": "category", "spellings": ["None"]},
        "day": {"type": "date", "day_first": False},
    }
    types = {
        name: TypeAdapter(ColumnType).validate_python(upgrade_column_type(each))
        for name, each in stored.items()
    }
    assert read("label,day\nNone,06/15/55\nnone,06/15/70\nNA,\n#NAME?,\n", types) == {
        "label": ["None", None, None, "#NAME?"],
        "day": [datetime(2055, 6, 15), datetime(1970, 6, 15), None, None],
    }


def test_format_1_reads_float32_as_it_prints(read):
    frame = pl.DataFrame({"x": [0.1]}, {"x": pl.Float32})
    assert read(frame, {"x": Number.parse(upgrade_column_type({"type": "number", "decimal": "."}))}) == {
        "x": [0.1]
    }
    assert read(frame, {"x": Number()}) == frame.to_dict(as_series=False)
