"""A table gives the same values however it was saved, or a message that says where it is in doubt."""

import csv
import gzip
import io
import json
import sys
import time
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data import table
from trainer.data.column_types import Category, Date, Number, Text
from trainer.readers.tables import progress, reading
from trainer.readers.tables.files import json_records
from trainer.readers.tables.files.header import MissingColumns
from trainer.readers.tables.files.opening import open_table
from trainer.readers.tables.reading import read_table
from trainer.terminal import reading as bars

CSV = 'city,size,day,y\nGenève,1.5,2024-03-25,1\n"Paris, TX",,2024-01-02,0\n'
ROWS = [("Genève", 1.5, datetime(2024, 3, 25), "1"), ("Paris, TX", None, datetime(2024, 1, 2), "0")]
FRAME = pl.DataFrame(
    {
        "city": ["Genève", "Paris, TX"],
        "size": [1.5, float("nan")],
        "day": [date(2024, 3, 25), date(2024, 1, 2)],
        "y": [1, 0],
    }
)
SAVINGS = {
    "plain": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CSV.replace("\n", "\r"),
    "title": 'Survey of 2024, final\n"y"\n\n' + CSV,
    "empty rows": CSV.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": CSV.replace("1\n", "1,,\n"),
    "semicolons": "sep=;\ncity;size;day;y\nGenève;1,5;25.03.2024;1\nParis, TX;-;02.01.2024;0",
    "tabs": "city\tsize\tday\ty\nGenève\t1.5\t3/25/24\t1\nParis, TX\tNA\t1/2/24\t0\n",
    "spaces": 'city , size, day, Y \n Genève , 1.5 , 2024-03-25, 1\n "Paris, TX" , ?, 2024-01-02 , 0\n',
}


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


@pytest.mark.parametrize("saving", SAVINGS)
def test_text_savings_give_the_same_rows(learn, saving):
    frame = learn(SAVINGS[saving]).table.frame
    assert frame.columns == FRAME.columns
    assert frame.rows() == ROWS


def test_every_format_gives_the_same_rows(learn, read, write, tmp_path):
    records = FRAME.fill_nan(None).to_dicts()
    parquet = tmp_path / "данные [1], a=b*.parquet"
    FRAME.write_parquet(buffer := io.BytesIO())
    parquet.write_bytes(buffer.getvalue())
    paths = [
        parquet,
        write(gzip.compress(CSV.encode()), "t.CSV.gz"),
        write("\n".join(json.dumps(record, default=str) for record in records), "t.jsonl"),
        save_workbook(tmp_path / "t.xlsx", data=[FRAME.columns, *(r.values() for r in records)]),
    ]
    types = learn(CSV).types
    for path in paths:
        assert learn(path).table.frame.rows() == ROWS
    for source in [*paths, FRAME, FRAME.cast({"y": pl.Float32, "city": pl.Categorical})]:
        assert list(zip(*read(source, types).values(), strict=True)) == ROWS


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    cells=st.lists(
        st.text("ab,;|\t\n\"'é", min_size=1, max_size=6).map("x{}x".format), min_size=1, max_size=5
    ),
    separator=st.sampled_from(",;|"),
)
def test_any_quoted_text_comes_back(read, cells, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("t", "y"), *((c, 1) for c in cells)])
    assert read(text.getvalue(), {"t": Text(), "y": Number()})["t"] == cells


def test_places_count_lines_of_the_file(learn):
    learnt = learn('title\n\nx,y\n"two\nlines",a\n\nb,a\n').table
    assert [learnt.place(row) for row in range(2)] == [f"{learnt.source}:4", f"{learnt.source}:7"]


def test_workbook_finds_its_sheet_and_keeps_precision_and_row_numbers(learn, tmp_path):
    rows = [[], ["Title"], ["x", "y"], [1.25e-12, "a"], [], ["-", "b"]]
    path = save_workbook(tmp_path / "t.xlsx", notes=[["Read me"]], empty=[], data=rows)
    learnt = learn(path).table
    assert learnt.frame.rows() == [(1.25e-12, "a"), (None, "b")]
    assert learnt.place(1).endswith("t.xlsx:6")


def test_two_fitting_sheets_need_the_setting(learn, tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", old=[["y"], ["a"]], new=[["y"], ["b"]])
    with pytest.raises(InputError, match=r"`old`, `new`\n.*data.format.sheet"):
        learn(path)
    assert learn(path, sheet="new").table.frame.rows() == [("b",)]


def test_stored_numbers_keep_their_point_beside_text_with_decimal_commas(learn, write, tmp_path):
    rows = [["stored", "typed", "comma", "y"], [1.234, "1.234", "2,5", "a"]]
    frame = pl.DataFrame(rows[1:], rows[0], orient="row")
    frame.write_parquet(parquet := tmp_path / "t.parquet")
    for path in parquet, write(frame.write_ndjson(), "t.jsonl"), save_workbook(tmp_path / "t.xlsx", a=rows):
        assert learn(path).table.frame.rows() == [(1.234, 1234, 2.5, "a")]


def test_json_keys_may_appear_late(learn, write):
    path = write('{"y": "a"}\n\n{"y": "b", "x": 2, "words": ["to", 7]}\n', "t.ndjson")
    assert learn(path).table.frame.rows() == [("a", None, None), ("b", 2, ["to", "7"])]


def test_stray_quotes_in_tab_separated_text_do_not_merge_rows(read):
    assert read('t\ty\n"a\t1\nb"\t2\n', {"t": Text(), "y": Number()}) == {"t": ['"a', 'b"'], "y": [1, 2]}


def test_one_column_is_not_split(read):
    assert read("x\n1,5\n2\n", {"x": Number()}) == {"x": [1.5, 2]}
    assert read("a b\nc d\ne f\n", {"a b": Category()}) == {"a b": ["c d", "e f"]}


def test_blank_and_repeated_names_are_numbered(learn):
    assert list(learn("x,,x,*,y\na,b,c,d,e\n").types) == ["x", "column_2", "x_2", "column_4", "y"]


def test_columns_are_matched_in_any_order_and_case(read):
    types = {"Age": Number(), "day": Date(), "y": Category()}
    found = read("extra,DAY, age\nq,2024-01-02,3\n", types, optional=["y"])
    assert list(found.items()) == [("Age", [3]), ("day", [datetime(2024, 1, 2)])]


def test_missing_columns_are_reported_in_order(learn):
    with pytest.raises(MissingColumns) as raised:
        learn("age;income\n1;2\n", targets=["incme"], ignore=["zip"])
    assert raised.value.columns == ["incme", "zip"]
    first, _ = raised.value.mistakes
    assert "`age`, `income`" in first.problem
    assert first.fix == "did you mean `income`?"


@pytest.mark.parametrize(
    ("text", "message", "setting"),
    [
        ("x,y\nkg,-\n1,a\n2,b\n", r":2: `kg` in column `x`.*\n.*skip_rows", {"skip_rows": "kg"}),
        ("x,y\n1,a\n2,b\nTotal,3\n", r":4: .*\n.*skip", {"skip_rows": "Total"}),
        ("x,y\n1,a\nSource: us\n2,b\n", r":3: .* this row has 1", {"skip_rows": "Source: us"}),
        ("x,y,z\n1,a,\n2,b", r":3: .* this row has 2.*\n.*pad_rows", {"pad_rows": True}),
        ('x,y,z\n1,a,"\n2,b,\n', r":2: a quote.*\n.*data.format.quote", {"quote": ""}),
    ],
)
def test_doubtful_rows_are_refused_until_a_setting_decides(learn, text, message, setting):
    with pytest.raises(InputError, match=message):
        learn(text)
    assert learn(text, **setting).table.frame.select("x", "y").rows() == [(1, "a"), (2, "b")]


def test_encoding_can_be_set(learn):
    assert learn("y\nЮля\n".encode("cp1251"), encoding="cp1251").table.frame.item() == "Юля"
    with pytest.raises(InputError, match="text encoding"):
        TableFormat.parse({"encoding": "klingon"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"x,y\n", "no rows"),
        ("t.csv", b"x,y\n1,a\n1,5,b\n", ":3: .* this row has 3"),
        ("t.csv", b"y,y\n1,2\n", "two columns are called `y`"),
        ("t.csv", bytes(range(256)), "data.format.encoding"),
        ("t.csv", "x,y\n1,2\n".encode("utf-16-le"), "data.format.encoding"),
        ("t.csv.gz", gzip.compress(b"x,y\n1,2\n", mtime=0)[:-9], "cannot be read"),
        ("t.jsonl", b'{"y": 1}\n[2]\n', ":2: .* not a JSON object"),
        ("t.parquet", b"x,y\n1,2\n", "cannot be read"),
        ("t.xlsx", b"x,y\n1,2\n", "not a readable workbook"),
        ("t.doc", b"x,y\n1,2\n", "not a known kind"),
    ],
)
def test_bad_files_are_refused_in_a_sentence(learn, write, name, content, message):
    with pytest.raises(InputError, match=message):
        learn(write(content, name))


def test_absent_file_is_refused(learn, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        learn(tmp_path / "absent.xlsx")


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 1)
    monkeypatch.setattr(table, "MIN_CHUNK_ROWS", 2)
    monkeypatch.setattr(reading, "CHUNK_BYTES", 1)


@pytest.mark.usefixtures("tiny_chunks")
def test_the_last_chunk_can_settle_a_training_column(learn, column):
    frame = learn(column(["", "", "1,234", "1,234", "0,5"])).table.frame
    assert frame["x"].to_list() == [None, None, 1.234, 1.234, 0.5]


@pytest.mark.usefixtures("tiny_chunks")
def test_chunks_come_in_order_and_keep_rows_with_no_values():
    frame = pl.DataFrame({"x": [None if n % 3 else n for n in range(131)]})
    chunks = list(read_table(frame, {"x": Number()}, format=TableFormat()))
    assert max(len(chunk.frame) for chunk in chunks) == 2
    assert [x for chunk in chunks for x in chunk.frame["x"]] == frame["x"].to_list()
    assert chunks[-1].place(0) == "frame:131"


@pytest.mark.usefixtures("tiny_chunks")
def test_a_later_chunk_may_not_contradict_an_earlier_one(write, column):
    path = write(column([*["01/02/2024"] * 12, "01/25/2024"]))
    with pytest.raises(InputError, match=r":14: .*\n.*data.format.day_first"):
        list(read_table(path, {"x": Date(day_first=True)}, format=TableFormat()))


CELL = st.text('ab ,"\n1é', max_size=4)


@pytest.mark.usefixtures("tiny_chunks")
@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(st.just("x^"), CELL, CELL), min_size=1, max_size=25),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n", ",,\n"]),
    gap=st.sampled_from(["", " "]),
)
def test_cells_and_lines_survive_any_cut_into_blocks(write, rows, quoting, line_end, gap):
    text, lines = "A title\np,q,y\n", []
    for row in rows:
        lines.append(text.count("\n") + 1)
        csv.writer(written := io.StringIO(), quoting=quoting).writerow(row)
        text += written.getvalue().removesuffix("\r\n").replace(",", f",{gap}", 1) + line_end
    raw = open_table(write(text), ["p", "q", "y"], (), TableFormat())
    found = table.Table.concat(raw.read_chunks(["y", "q"]))
    assert found.frame.rows() == [(y.strip() or None, q.strip() or None) for _, q, y in rows]
    assert found.lines.to_list() == lines


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(body=st.text('a1,,"\n\n \t[]{}:', max_size=30), name=st.sampled_from(["t.csv", "t.tsv", "t.json"]))
def test_any_text_is_read_or_refused_in_a_sentence(write, body, name):
    path = write(('{"y": 1}\n' if name == "t.json" else "x,y\n") + body, name)
    try:
        raw = open_table(path, ["y"], (), TableFormat())
        chunks = list(raw.read_chunks(["y"], keep_blank_rows=True))
    except InputError as error:
        problem = error.mistakes[0].problem
    else:
        problem = "" if all(len(chunk.frame) == len(chunk.lines) for chunk in chunks) else "cannot be read"
    assert "cannot be read" not in problem


@settings(suppress_health_check=list(HealthCheck))
@given(
    records=st.lists(
        st.fixed_dictionaries(
            {"y": st.integers(-99, 99), "t": st.text('a]["\n', min_size=1).map("<{}>".format)}
        ),
        min_size=1,
    ),
    indent=st.sampled_from([None, 1]),
)
def test_json_records_survive_any_cut_into_blocks(write, monkeypatch, records, indent):
    monkeypatch.setattr(json_records, "BLOCK_CHARACTERS", 5)
    raw = open_table(write(json.dumps(records, indent=indent), "t.json"), ["y"], (), TableFormat())
    assert table.Table.concat(raw.read_chunks(raw.header)).frame.to_dicts() == records


def test_only_the_columns_asked_for_are_parsed(write, monkeypatch):
    parsed, read_csv = set(), pl.read_csv
    monkeypatch.setattr(pl, "read_csv", lambda *a, **k: parsed.update(k["columns"]) or read_csv(*a, **k))
    [chunk] = open_table(write("a,b,c,y\n1,2,3,4\n"), ["y"], (), TableFormat()).read_chunks(["y"])
    assert chunk.frame.rows() == [("4",)]
    assert parsed == {0, 1, 3}  # the first two tell a blank row or a total


def test_slow_reading_shows_a_bar_on_a_terminal_and_quick_reading_does_not(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.report_progress_to(bars.ReadingBar()):
        with progress.track_reading("quick.csv"):
            progress.advance(0.5)
        assert not terminal.getvalue()
        monkeypatch.setattr(bars, "PATIENCE_SECONDS", 0.05)
        with progress.track_reading("slow [a].csv"):
            progress.advance(0.42)
            deadline = time.monotonic() + 10
            while "42/100" not in terminal.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
    assert "reading slow [a].csv" in terminal.getvalue()
