"""`data.format.columns` names the columns of a file with no header, and no row is lost or shifted."""

import csv
import gzip
import io

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Number, Text
from trainer.readers.base import Request
from trainer.readers.tables.reader import TableReader

COLUMNS = ["size", "city", "y"]
ROWS = [(1.5, "Oslo", "a"), (None, "Lima", "b"), (3.0, "Oslo", "a")]
CSV = "1.5,Oslo,a\n?,Lima,b\n3,Oslo,a\n"
SAVINGS = {
    "t.csv": CSV,
    "t.tsv": CSV.replace(",", "\t"),
    "t.txt": CSV.replace(",", "   "),
    "t.data": CSV.replace(",", ", ") + "\n",
    "t.data.gz": gzip.compress(CSV.encode()),
    "semicolons.csv": CSV.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
    "trailing.csv": CSV.replace("\n", ",\n"),
    "header.csv": "Size,City,Y\n" + CSV,
    "title.csv": "Survey\n\nsize,city,y\n" + CSV,
    "other.jsonl": pl.DataFrame(ROWS, COLUMNS, orient="row").write_ndjson(),
}


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 0, row)
        return tmp_path / "t.xlsx"

    return save


@pytest.fixture
def read_inputs(write):
    """Read the columns `names` as text, as `predict` does for a model of the target `y`."""

    def read(source, names, columns, name="new.csv", **settings):
        data = DataConfig.parse({"target": "y", "format": {"columns": columns}} | settings)
        path = write(source, name) if isinstance(source, str) else source
        [rows] = TableReader(path, data).read(Request(dict.fromkeys(names, Text())))
        return rows.table

    return read


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_same_rows(learn, write, name):
    frame = learn(write(SAVINGS[name], name), columns=COLUMNS).table.frame
    assert (list(map(str.lower, frame.columns)), frame.rows()) == (COLUMNS, ROWS)


@pytest.mark.parametrize("above", [[], [[]], [["Survey"], COLUMNS]])
def test_a_sheet_keeps_its_rows_and_their_numbers(learn, workbook, above):
    table = learn(workbook(notes=[["Read me"]], data=[*above, *ROWS]), columns=COLUMNS).table
    assert (table.frame.rows(), table.lines[0]) == (ROWS, len(above) + 1)


def test_a_sheet_may_lack_the_target(read_inputs, workbook):
    table = read_inputs(workbook(data=[["x", "Oslo"]]), ["city"], ["y", "code", "city"])
    assert table.frame.rows() == [("Oslo",)]


def test_doubtful_sheets_are_refused(learn, workbook):
    with pytest.raises(InputError, match=r"data\.format\.sheet"):
        learn(workbook(one=ROWS, two=ROWS), columns=COLUMNS)
    with pytest.raises(InputError, match=r"t\.xlsx:4: this row has a cell beyond"):
        learn(workbook(data=[*ROWS, (1, "Oslo", "a", "more")]), columns=COLUMNS)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(st.text('ab ,;|\t\n"', max_size=6).map("x{}x".format), min_size=1, max_size=5),
    separator=st.sampled_from(",;|\t"),
)
def test_any_quoted_text_comes_back(read, cells, separator):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows((cell, 1) for cell in cells)
    assert read(text.getvalue(), {"t": Text(), "y": Number()}, columns=["t", "y"])["t"] == cells


@pytest.mark.parametrize("text", ["hello,y\n", "hello,y\nbye,n\n", "y,y\ny,n\n", "n,n\nt,y\n"])
def test_a_label_that_equals_a_name_is_no_header(read, text):
    assert len(read(text, {"t": Text(), "y": Text()}, columns=["t", "y"])["y"]) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "a,1,Oslo\nb,2,Lima\n",
        "1,Oslo\n2,Lima\n",
        "city,size\nOslo,1\nLima,2\n",
        "id,size,city\nk,1,Oslo\nm,2,Lima\n",
        "note,city,more,size,y\nk,Oslo,k,1,a\nm,Lima,m,2,b\n",
    ],
)
def test_a_file_to_predict_may_lack_the_target_or_have_a_header(read_inputs, text):
    table = read_inputs(text, ["size", "city"], ["y", "size", "city"])
    assert table.frame.rows() == [("1", "Oslo"), ("2", "Lima")]
    assert any("lacking `y`" in note for note in table.notes) == text.startswith("1")


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("new.tsv", ["well, yes", "oh, no"]),
        ("new.csv", ["good film"]),
        ("new.txt", ["send me a text"]),
        ("new.txt", ["good film", "bad film", "not so bad"]),
    ],
)
def test_texts_without_their_labels_stay_whole(read_inputs, name, texts):
    assert read_inputs("\n".join(texts), ["text"], ["y", "text"], name).frame["text"].to_list() == texts


def test_combined_targets_and_the_weight_may_be_left_out(read_inputs):
    settings = {"combine": {"y": ["class*"]}, "weight": "w"}
    for text in ("0,1,2,Oslo\n", "2,Oslo\n", "Oslo\n"):
        assert read_inputs(text, ["city"], ["Class1", "Class2", "w", "city"], **settings).frame.rows() == [
            ("Oslo",)
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,a\n2,b\n", r"t\.csv: its rows have 2 cells, but `data.format.columns` names 3"),
        ("1,Oslo,a,4\n", r"t\.csv: its rows have 4 cells"),
        (CSV + "4,Oslo,a,more\n", r"t\.csv:4: other rows have 3 cells but this row has 4"),
        ('\n1,"two\nlines",a\nmany,Oslo,b\n', r"t\.csv:4: `many` in column `size`"),
        ("length,town,class\n" + CSV, r"t\.csv:1: `length` in column `size`"),
        ("", "the table is empty"),
    ],
)
def test_a_mistake_names_its_place(learn, text, message):
    with pytest.raises(InputError, match=message):
        learn(text, declared={"size": "number"}, columns=COLUMNS)


def test_rows_can_still_be_skipped_and_padded(learn):
    assert (
        learn("| made in 1996\n" + CSV, columns=COLUMNS, skip_rows="| made in 1996").table.frame.rows()
        == ROWS
    )
    assert len(learn("1,Oslo\n2,Lima\n3,Oslo,a\n", columns=COLUMNS, pad_rows=True).table.frame) == 3


def test_names_must_differ():
    with pytest.raises(InputError, match="two columns are called `A`"):
        TableFormat.parse({"columns": ["a", "A"]})


@pytest.mark.parametrize(
    ("name", "text", "is_pointed_to"),
    [
        ("t.csv", CSV, True),
        ("t.tsv", "ham\tgood day\nspam\twin now\nham\tbye\n", True),
        ("iris.data", CSV, True),
        ("t.csv", "size,city,label\n" + CSV, False),
        ("t.jsonl", '{"1": 1}\n', False),
    ],
)
def test_the_error_for_a_file_with_no_header_names_the_setting(learn, write, name, text, is_pointed_to):
    with pytest.raises(InputError) as caught:
        learn(write(text, name))
    assert ("data.format.columns" in str(caught.value)) == is_pointed_to


def test_the_error_for_a_sheet_with_no_header_names_the_setting(learn, workbook):
    with pytest.raises(InputError, match=r"data\.format\.columns"):
        learn(workbook(data=ROWS))


def test_every_command_reads_the_named_columns(stackfit, put, sample):
    frame = sample().with_row_index("row_id").select("label", "row_id", "x", "z", "region")
    put("train.data", frame.write_csv(include_header=False))
    put("bare.data", frame.drop("label").write_csv(include_header=False))
    put("headed.csv", frame.drop("label")[:, ::-1])
    put("short.data", frame[:, 2:].write_csv(include_header=False))
    columns = f"data.format.columns=[{','.join(frame.columns)}]"
    put("run.yaml", stackfit("init", "train.data", "--target", "label", columns).out)
    stackfit("train", "run.yaml", "train.epochs=1", "--out", "run")
    assert stackfit("evaluate", "run", "--data", "train.data", "--by", "region").says("80 rows")
    answers = []
    for name in ("train.data", "bare.data", "headed.csv"):
        stackfit("predict", "run", name, "--keep", "x", "--out", f"{name}.parquet")
        answers.append(pl.read_parquet(f"{name}.parquet"))
    assert answers[0]["x"].cast(float).equals(frame["x"])
    assert all(each.equals(answers[0]) for each in answers)
    assert stackfit("evaluate", "run", "--data", "bare.data", status=2).says("its rows have 4 cells")
    assert stackfit("predict", "run", "short.data", "--out", "a.csv", status=2).says("may leave out `label`")
    stackfit("predict", "run", "short.data", "data.format.columns=[x,z,region]", "--out", "a.csv")
