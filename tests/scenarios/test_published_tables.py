"""Tables as offices publish them and as pandas holds them; and later rows, each of which is read on its own."""

import io
import zipfile
from datetime import datetime, time
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import yaml
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Date, Number, Text
from trainer.readers.in_memory import as_source
from trainer.readers.tables.reading import learn_table, read_table

QUICK = ["train.epochs=1"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def learn(source, **format):
    format = TableFormat.parse(format)
    return learn_table(source, targets=["y"], declared={}, required=[], ignore=[], format=format)


def read(source, type, **format):
    [table] = read_table(source, {"x": type}, keep_blank_rows=True, format=TableFormat.parse(format))
    return table.frame["x"].to_list()


TEXTS = [
    *(("cp1252", text) for text in ("Genève à Noël", "Tromsø Århus Malmö", "Peña Ibáñez", "São Conceição")),
    *(("cp1252", text) for text in ("£5", "Price(£)", "µg/m³ 20°C", "à", "naïve", "Nestlé® “good”")),
    ("cp1250", "Łódź Kraków Wrocław"),
    ("cp1250", "Brno České Budějovice Třebíč Děčín"),
    ("cp1251", "Казань Москва"),
    ("cp1251", "да нет"),
    ("koi8_r", "Казань Москва"),
    ("cp1253", "Αθήνα Πάτρα"),
    ("cp1256", "القاهرة دبي"),
    ("cp932", "東京 大阪"),
    ("cp932", "男性 女性"),
    ("cp932", "商品は予定通りに届きました"),
    ("gbk", "这个包裹晚到了 我们非常满意"),
    ("euc_kr", "서울 부산"),
    *((encoding, "Genève Москва 東京") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
]


@pytest.mark.parametrize("plain_rows", [0, 100_000])
@pytest.mark.parametrize(("encoding", "words"), TEXTS)
def test_text_in_any_usual_encoding_is_read(write, encoding, words, plain_rows):
    cells = ["plain words"] * plain_rows + words.split()
    assert read(write("".join(f"{cell},1.5\n" for cell in ["x", *cells]).encode(encoding)), Text()) == cells


def test_a_detected_encoding_is_printed_and_stored_and_the_setting_overrides_it(write, stackfit, tmp_path):
    text = "city,y\n" + "\n".join(["Москва,да", "Казань,нет", "Я,нет"] * 20)
    run = ("data.train=t.csv", "data.target=y", *QUICK)
    write(text.encode("cp1251"))
    assert stackfit("train", *run, "--out", "run").says("t.csv is not Unicode, and is read as cp1251")
    assert (
        yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]["format"]["encoding"] == "cp1251"
    )
    expected = api.load("run").predict(pl.DataFrame({"city": ["Я"]}))
    for encoding in ("cp1251", "utf-8", "utf-16"):  # one letter is too little to detect
        assert api.load("run").predict(write("city\nЯ\n".encode(encoding), "new.csv")).equals(expected)
    overridden = stackfit("check", *run, "data.format.encoding=cp1252")
    assert overridden.says("äà")
    assert not overridden.says("not Unicode")


def test_unicode_with_a_damaged_byte_is_refused_and_not_garbled(write):
    with pytest.raises(InputError, match="not text in utf_8"):
        read(write(("x\n" + "Genève\n" * 20).encode() + b"caf\xe9\n"), Text())


def test_a_named_wide_encoding_spares_plain_files(write):
    for encoding in ("utf-16-le", "ascii"):
        assert read(write("x\nab\n".encode(encoding)), Text(), encoding="utf-16-le") == ["ab"]


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "others", [[], ["__MACOSX/", "__MACOSX/._t.csv", ".DS_Store"], ["README.md"], ["test.csv"]]
)
def test_a_zipped_table_is_read(write, others):
    archive = zipped(dict.fromkeys(others, "other") | {"t.csv": "x,y\n1.5,é\n"})
    assert learn(write(archive, "t.csv.zip")).table.frame.rows() == [(1.5, "é")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": "y\n1", "b.csv": "y\n2"}), "holds `a.csv`, `b.csv`"),
        (zipped({}), "holds no file"),
        (zipped({"t.csv": "y\n1"})[:-30], "cannot be read"),
    ],
    ids=["two tables", "empty", "cut off"],
)
def test_another_archive_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        learn(write(content, "t.csv.zip"))


def test_a_damaged_parquet_file_is_read_or_refused_in_a_sentence(write):
    random, refusals = Random(0), []
    frame = pl.DataFrame({"y": [random.choice([0, 1, None]) for _ in range(300)]})
    frame.write_parquet(buffer := io.BytesIO(), compression="uncompressed")
    whole = buffer.getvalue()
    for position in range(4, 200):
        try:
            learn(write(whole[:position] + b"\x7f" + whole[position + 1 :], "t.parquet"))
        except InputError as error:
            refusals.append(str(error))
    assert any("t.parquet: cannot be read: its content is damaged" in each for each in refusals)


YEARS = "year,region,y\n" + "".join(f"{2000 + n},{'NS'[n % 2]},{n}.5\n" for n in range(4))
REGIONS = "region,x,y\nNorth,1,2.5\nSouth,2,3.5\nEast,3,4.5\n"


@pytest.mark.parametrize("table", [YEARS, REGIONS])
@pytest.mark.parametrize(
    "notes",
    [
        "Source: Statistics Office",
        "Source: Statistics Office, 2024\n",
        "\nProvisional figures\nLast updated 2024\n",
        ",,\n,,\nData from the census,,\nLast updated: 2024,,\n",
        "__________\n(C)opyright Federal Office\n",
        '\n\nSymbol legend:\nE,use with caution\n\nFootnotes:\n1,"Rounded, as usual."\n',
        "1) estimated\n* provisional\n",
    ],
)
def test_notes_under_a_table_are_left_out_and_counted(write, table, notes):
    found = learn(write(table + notes)).table
    assert found.frame.equals(learn(write(table)).table.frame)
    filled = sum(bool(line.strip(",")) for line in notes.splitlines())
    assert found.notes == [f"rows of notes under the table left out: {filled}"]


def test_notes_under_a_sheet_are_left_out(write, tmp_path):
    rows = [["year", "y"], [2020, 1.5], [2021, 2.5], [], ["Special value"], [":", "not available"]]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    assert learn(tmp_path / "t.xlsx").table.frame.rows() == [(2020, 1.5), (2021, 2.5)]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("x,z\nPeru,1\nChad,2\nSouth Africa,\n", "South Africa"),
        ("x,z\nPeru,1\nChad,2\n*Estonia,3\n", "*Estonia"),
        ("x,z\n2022,1\n2023,2\n\n2024,\n", "2024"),
        ("x,z\nIt was very good.,a\nfine,b\nI did not like it.,\n", "I did not like it."),
        ("x,z\nPeru,1\nChad,2\n\nSecond batch,\nMali,3\n", "Mali"),
    ],
)
def test_last_rows_of_data_are_no_notes(write, text, last):
    assert read(write(text), Text())[-1] == last


def test_notes_can_be_kept(write):
    assert read(write("x,z\na,1\nb,2\nNote: c,\n"), Text(), footnotes="keep") == ["a", "b", "Note: c"]


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_in_a_workbook_are_seconds_as_in_csv(write, tmp_path, date_1904):
    times, days = [time(0, 0), time(7, 37, 11), time(23, 59, 59, 500_000)], [0.25, 1.5, 3]
    dates = [datetime(1904, 1, 2), datetime(2024, 3, 25), datetime(2024, 3, 26)]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "took", "day", "y"])
        layouts = ("hh:mm:ss", "[h]:mm", "yyyy-mm-dd", "0")
        for index, (cells, layout) in enumerate(zip((times, days, dates, "aba"), layouts, strict=True)):
            sheet.write_column(1, index, cells, book.add_format({"num_format": layout}))
    learnt, seconds = learn(tmp_path / "t.xlsx"), [0, 27_431, 86_399.5]
    assert learnt.table.frame[:, :3].to_dict(as_series=False) == {
        "x": seconds,
        "took": [21_600, 129_600, 259_200],
        "day": dates,
    }
    assert read(write("x\n" + "\n".join(map(str, times))), learnt.types["x"]) == seconds
    assert learn(tmp_path / "t.xlsx", times_as_dates=True).types["x"].type == "date"


def daily(index):
    return pd.DataFrame({"x": np.sin(np.arange(len(index))), "y": np.cos(np.arange(len(index)))}, index)


DAYS = pd.date_range("2024-01-01", periods=80, name="day")


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (DAYS, ["day"]),
        (DAYS.to_period("D"), ["day"]),
        (DAYS.rename(None), ["index"]),
        (pd.MultiIndex.from_product([["a"], DAYS], names=["shop", "day"]), ["shop", "day"]),
        (DAYS.rename("x"), []),
        (pd.RangeIndex(5, 85), []),
    ],
)
def test_a_pandas_index_that_holds_data_gives_columns(index, names):
    learnt = learn(as_source(daily(index)))
    assert list(learnt.types) == [*names, "x", "y"]
    assert not names or learnt.table.frame[names[-1]].to_list() == list(DAYS)


def test_a_forecast_takes_its_time_from_the_index():
    overrides = [*QUICK, "data.forecast={time: day, horizon: 2}"]
    forecast = api.fit(daily(DAYS), target="y", overrides=overrides).predict(daily(DAYS))
    assert list(pd.to_datetime(forecast["day"])) == [datetime(2024, 3, 21), datetime(2024, 3, 22)]


def test_an_estimator_ignores_the_index_as_scikit_learn_does():
    frame = daily(DAYS)
    model = api.Regressor(overrides=QUICK).fit(frame[["x"]], frame["y"])
    np.testing.assert_array_equal(
        model.predict(frame[["x"]]), model.predict(frame[["x"]].reset_index(drop=True))
    )


def test_one_pandas_row_gets_one_row():
    frame = daily(pd.RangeIndex(80)).assign(day=DAYS, kind=["a", None] * 40)
    model = api.fit(frame, target="y", overrides=QUICK)
    pd.testing.assert_series_equal(model.predict(frame.iloc[3]), model.predict(frame).iloc[3], rtol=1e-5)


NUMBERS = ["1,234", "1.234", "2,5", "2.5", "1,234.5", "1.234,5", "1.234.567", "7", "NA", "45%", 1.234, 3]
DATES = ["03/10/2023", "10/25/2023", "25/10/2023", "2023-10-03", "03.10.23", "3 Oct 2023", "NA"]


def answers(cells, type):
    try:
        return read(as_source([{"x": cell} for cell in cells]), type)
    except InputError:
        return None


@pytest.mark.parametrize(
    ("type", "pool"),
    [
        *((Number(decimal=mark), NUMBERS) for mark in (".", ",", None)),
        *((Date(day_first=order), DATES) for order in (True, False, None)),
    ],
)
@given(st.data())
def test_a_record_is_read_as_it_would_be_alone(type, pool, data):
    cells = data.draw(st.lists(st.sampled_from(pool), min_size=2, max_size=3))
    together = answers(cells, type)
    assert together is None or [[each] for each in together] == [answers([cell], type) for cell in cells]


@pytest.mark.parametrize(
    ("type", "cells", "alone", "setting", "other"),
    [
        (Number(decimal="."), ["1,234", "2,5"], 1234, {"decimal": ","}, 1.234),
        (Number(decimal=","), ["1.234", "2.5"], 1234, {"decimal": "."}, 1.234),
        (
            Date(day_first=True),
            ["03/10/2023", "10/25/2023"],
            datetime(2023, 10, 3),
            {"day_first": False},
            datetime(2023, 3, 10),
        ),
    ],
)
def test_the_notation_of_training_holds_until_a_setting_changes_it(write, type, cells, alone, setting, other):
    assert read(write(f"x|z\n{cells[0]}|a\n"), type) == [alone]
    path = write("x|z\n" + "".join(f"{cell}|a\n" for cell in cells))
    with pytest.raises(InputError, match=f":3: `{cells[1]}`.*as in training\n.*{min(setting)}"):
        read(path, type)
    assert read(path, type, **setting)[0] == read(path, type, notation="file")[0] == other


def test_a_file_from_another_country_is_told_by_its_separator(write):
    english, german, swiss = "x,y\n2.125,a\n1.5,b\n", "x;y\n2,125;a\n1,5;b\n", "x;y\n2,125;a\n1.5;b\n"
    for training, later in ((english, german), (german, english)):
        type = learn(write(training)).types["x"]
        assert read(write(later), type) == [2.125, 1.5]
        assert read(write(later[: later.index("a")]), type) == [2.125]
    assert read(write("x;y\n2,125;a\n"), learn(write(swiss, "swiss.csv")).types["x"]) == [2125]


def test_a_later_file_may_differ_from_training_where_no_cell_is_in_doubt(write):
    assert read(write("x;z\n2,5;a\n1.234,5;a\n"), Number(decimal=".")) == [2.5, 1234.5]
    assert read(write("x\n1/2/2024\n3/25/2024\n"), Date()) == [datetime(2024, 1, 2), datetime(2024, 3, 25)]
