"""Tables as people really save them are read, or refused with the place and the setting that decides."""

import gzip
import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from PIL import Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Number, Text
from trainer.data.table import Table
from trainer.readers.tables.files.opening import open_table
from trainer.readers.tables.reading import learn_table, read_table
from trainer.storage.upgrade.format_1.settings import upgrade_table_format

QUICK = ("data.target=y", "train.epochs=1", "--out", "run")


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def cells(source, wanted=("y",), **format):
    """The whole table as it comes from its files."""
    raw = open_table(source, wanted, (), TableFormat.parse(format))
    return Table.concat(raw.read_chunks(raw.header))


def learn(source, declared=None, ignore=()):
    return learn_table(
        source, targets=["y"], declared=declared or {}, required=(), ignore=ignore, format=TableFormat()
    )


def signs(rows=60, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 2)).round(2)
    return pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.where(x[:, 0] > 0, "up", "down")})


FULL_ROWS = "y,x,colour,size\na,0.5,red,3\nb,1.5,blue,7\n"


def test_short_rows_are_padded_and_counted(write, stackfit):
    path = write(FULL_ROWS + "a,2.5,green\nb,3.5\n" + "a,4.5,red,3\nb,1,blue,7\n" * 10)
    assert cells(path).frame[2:4].rows() == [("a", "2.5", "green", None), ("b", "3.5", None, None)]
    assert stackfit("check", f"data.train={path}", "data.target=y").says("leave out their last cells.*: 2")


def test_a_text_with_no_label_is_padded(write):
    assert cells(write("text,y\nfine,a\nno label yet\npoor,b\n")).frame["y"].to_list() == ["a", None, "b"]


def test_a_short_last_row_is_padded_if_its_line_is_ended(write):
    assert cells(write(FULL_ROWS + "b,3.5,red\n")).frame.row(-1) == ("b", "3.5", "red", None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2.", ":4: .*cut off"),
        ("a,2.5\nb,3.5,re", ":5: .*cut off"),
        ("a,red,3\nb,1,red,3\n", ":4: .*do not fit"),
        ("a,2.5,7\nb,1,red,3\n", ":4: .*do not fit"),
        ("Second batch\nb,1,red,3\n", ":4: .*do not fit"),
    ],
)
def test_rows_that_are_cut_off_or_shifted_are_refused(write, rows, message):
    with pytest.raises(InputError, match=f"{message}.*\n.*pad_rows"):
        cells(write(FULL_ROWS + rows))


@pytest.mark.parametrize("stray", [{250: '"open'}, {250: '"Well" then'}, {250: '"open', 270: 'closed"'}])
def test_a_late_stray_quote_leaves_tab_separated_text_verbatim(write, stray):
    texts = [stray.get(row, f"day {row}") for row in range(300)]
    path = write("y\ttext\n" + "".join(f"a\t{text}\n" for text in texts), "t.tsv")
    assert cells(path).frame["text"].to_list() == texts


def test_late_quoting_of_tab_separated_text_is_still_quoting(tmp_path):
    frame = pl.DataFrame({"y": "a", "text": ["plain"] * 250 + ['say "hi"', "two\nlines", "a\ttab"]})
    frame.write_csv(tmp_path / "t.tsv", separator="\t")
    assert cells(tmp_path / "t.tsv").frame.equals(frame)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_a_table(write, indent):
    text = json.dumps(signs().to_dicts(), indent=indent)
    assert cells(write(text, "t.json")).frame.equals(signs())
    table = cells(write(gzip.compress(text.encode()), "t.json.gz"))
    assert table.place(1).endswith("t.json.gz:7" if indent else "t.json.gz:1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"y": 1},\n{"y": 2},\n', "cut off"),
        ('[\n{"y": 1},\n{"y": ', ":3: .*not a JSON object"),
        ("[1, 2]", "not a JSON object"),
        ('{"data": [{"y": 1}]}', "inside one object"),
        ('{"y": {"0": 1, "1": 2}}', "inside one object"),
    ],
)
def test_other_json_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        cells(write(text, "t.json"))


def test_parquet_parts_are_one_table_in_the_order_of_their_numbers(tmp_path, write):
    write("", "parts/_SUCCESS")
    write("", "parts/.part-0.parquet.crc")
    for number, part in enumerate(signs().iter_slices(5)):
        part.write_parquet(tmp_path / f"parts/part-{number}.parquet")
    assert cells(tmp_path / "parts").frame.equals(signs())


@pytest.mark.parametrize("name", ["sales", "sales/*/*.parquet"])
def test_partitions_become_columns(tmp_path, name):
    frame = signs(6).with_columns(region=pl.Series(["New York", "Oslo", None] * 2))
    pq.write_to_dataset(frame.to_arrow(), tmp_path / "sales", partition_cols=["region"])
    assert cells(tmp_path / name).frame.sort("a").equals(frame.sort("a"))


def test_a_folder_of_splits_is_not_joined(tmp_path):
    for split in ("train", "test"):
        signs().write_parquet(tmp_path / f"{split}-00000.parquet")
    with pytest.raises(InputError, match="several splits"):
        cells(tmp_path)


def test_the_columns_of_several_files_are_matched_by_name(write, tmp_path):
    pl.DataFrame({"y": ["c"], "size": [3]}).write_parquet(tmp_path / "c.parquet")
    paths = [write("size,y\n1.5,a\n", "a.csv"), write("Y;SIZE\nb;2\n", "b.csv"), write("", "empty.csv")]
    table = learn([*paths, tmp_path / "c.parquet"]).table
    assert table.frame.rows() == [(1.5, "a"), (2, "b"), (3, "c")]
    assert table.place(2).endswith("c.parquet:1")


def test_a_mistake_names_its_own_file_and_line(write, tmp_path, stackfit):
    write(signs().write_csv(), "parts/a.csv")
    write("a,b,y\n1,2,up\n1,2x3,up\n", "parts/b.csv")
    assert stackfit("check", "data.train=parts/*.csv", "data.target=y", status=2).says("b.csv:3: `2x3`")
    write("a,y\n1,up\n", "parts/b.csv")
    assert stackfit("check", "data.train=parts/*.csv", "data.target=y", status=2).says(
        "b.csv: .*no column `b`"
    )
    stackfit("check", "data.train=parts/*.csv", "data.target=y", "data.ignore=b")
    assert stackfit("check", "data.train=parts/*.tsv", "data.target=y", status=2).says("no files")


def test_lists_and_patterns_work_in_every_command(write, stackfit, tmp_path):
    for number in range(3):
        write(signs(seed=number).write_csv(), f"data [1]/{number}.csv")
    write("data: {train: [0.csv, 1.csv], test: '[2-9].csv'}", "data [1]/run.yaml")
    stackfit("train", "data [1]/run.yaml", *QUICK)
    stackfit("evaluate", "run", "--data", "data [1]/*.csv")
    first, second = (write(signs(seed=seed).write_csv(), f"new{seed}.csv").name for seed in (0, 1))
    for number, data in enumerate([["new?.csv"], [f"[{first},{second}]"], [first, second]]):
        stackfit("predict", "run", *data, "--out", f"out{number}.csv")
        assert pl.read_csv(f"out{number}.csv").equals(pl.read_csv("out0.csv"))
    expected = front_door.load("run").predict(pl.concat([signs(seed=0), signs(seed=1)]))
    assert pl.read_csv("out0.csv")["y_p_up"].to_list() == pytest.approx(expected["y_p_up"].to_list())
    assert len(front_door.load("run").predict([tmp_path / first, tmp_path / second])) == 120
    assert stackfit("predict", "run", "new?.csv", "--out", second, status=2).says(second)


def test_a_training_pattern_may_not_take_in_the_test_file(write, stackfit):
    for name in ("2023.csv", "2024.csv"):
        write(signs().write_csv(), name)
    result = stackfit("check", "data.train=*.csv", "data.test=2024.csv", "data.target=y", status=2)
    assert result.says("2024.csv is in both `data.train` and `data.test`")


def test_image_paths_start_from_the_folder_of_their_own_file(write, tmp_path):
    for name in "ab":
        write("photo,y\n1.png,cat\n", f"{name}/t.csv")
        Image.new("L", (2, 2)).save(tmp_path / name / "1.png")
    photos = learn(tmp_path / "*/t.csv").table.frame["photo"]
    assert photos.to_list() == [str(tmp_path / name / "1.png") for name in "ab"]


def test_parquet_columns_of_any_dtype_are_read_and_stay_typed(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=2, freq="M"),
            "band": pd.interval_range(0, 2),
            "time": pd.to_datetime(["2020-01-01T10:00+05:30"] * 2),
            "price": [Decimal("1.25"), Decimal("2.50")],
            "y": [0.5, 1.5],
        }
    )
    tags = pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.Table.from_pandas(frame).append_column("tags", tags), tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet").frame.row(1, named=True) == {
        "month": datetime(2020, 2, 1),
        "band.left": 1,
        "band.right": 2,
        "time": datetime(2020, 1, 1, 4, 30),
        "price": Decimal("2.50"),
        "y": 1.5,
        "tags": None,
    }
    learnt = learn(tmp_path / "t.parquet", ignore=["month", "band", "time", "tags"])
    assert list(learnt.types) == ["price", "y"]


@pytest.mark.parametrize("error", ["#NAME?", "#DIV/0!", "#N/A", "#REF!", "#VALUE!", "#NUM!", "#NULL!"])
def test_an_error_in_a_workbook_is_a_missing_value(tmp_path, error):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([["x", "day", "y"], [1.5, datetime(2024, 1, 2), 1], [None, None, 2]]):
            sheet.write_row(index, 0, row)
        sheet.write_formula(2, 0, "=f()", None, error)
    assert cells(tmp_path / "t.xlsx").frame.rows() == [(1.5, datetime(2024, 1, 2), 1), (None, None, 2)]


def test_a_row_of_bare_separators_gets_a_prediction_unless_it_trails(write, stackfit):
    write(signs().write_csv() + ",,\n1,2,up\n")
    stackfit("train", "data.train=t.csv", *QUICK)
    stackfit("predict", "run", write("a,b\n1,0\n,\n\n-1,0\n,\n , \n", "new.csv"), "--out", "out.csv")
    stackfit("predict", "run", write("a,b\n1,0\nNA,NA\n-1,0\n", "same.csv"), "--out", "expected.csv")
    assert len(pl.read_csv("out.csv")) == 3
    assert pl.read_csv("out.csv").equals(pl.read_csv("expected.csv"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x\n1\n\n2\n\n", [1, None, 2]),
        ('x\n1\n""\n', [1, None]),
        ("x,unused\n1,a\n,b\n,\n", [1, None]),
    ],
)
def test_a_row_with_no_input_is_still_a_row(write, text, values):
    [table] = read_table(write(text), {"x": Number()}, keep_blank_rows=True, format=TableFormat())
    assert table.frame["x"].to_list() == values


NESTED = [
    {"device": {"temp": 0.5, "os": {"name": "p"}}, "y": "a"},
    {"device": None, "y": "b"},
    {"device": {"temp": 1.5, "os": {"name": "q"}}, "y": "a"},
]


@pytest.fixture(params=["jsonl", "parquet"])
def nested(request, tmp_path):
    frame, path = pl.DataFrame(NESTED), tmp_path / f"t.{request.param}"
    (frame.write_ndjson if request.param == "jsonl" else frame.write_parquet)(path)
    return path


def test_nested_records_become_columns(nested):
    assert cells(nested).frame.to_dict(as_series=False) == {
        "device.temp": [0.5, None, 1.5],
        "device.os.name": ["p", None, "q"],
        "y": ["a", "b", "a"],
    }
    assert list(learn(nested, ignore=["device"]).types) == ["y"]
    assert list(learn(nested, {"device.temp": "number"}, ignore=["device"]).types) == ["device.temp", "y"]


def test_a_record_that_is_asked_for_by_name_is_text(nested):
    [table] = read_table(nested, {"device": Text()}, format=TableFormat())
    assert table.frame["device"][0] == (
        '{"temp": "0.5", "os": {"name": "p"}}'
        if nested.suffix == ".jsonl"
        else "{'temp': 0.5, 'os': {'name': 'p'}}"
    )


def test_a_key_that_holds_records_and_plain_values_reads_alike_later(write):
    path = write('{"d": {"t": 1}, "y": 1}\n{"d": "none", "y": 2}\n', "t.jsonl")
    training = cells(path).frame
    assert training.equals(cells(path, wanted=training.columns).frame)


def test_records_with_endless_keys_are_refused(write):
    path = write("".join(f'{{"y": 1, "seen": {{"item{row}": 1}}}}\n' for row in range(10_001)), "t.jsonl")
    with pytest.raises(InputError, match=r"data\.format\.flatten"):
        cells(path)
    assert cells(path, flatten=False).frame.columns == ["y", "seen"]


SHOPS = "shop,x,y\nA,1.5,10\nA,2.5,20\n{},4,30\nB,3.5,31\nB,1,5\n{},4.5,36\nC,7,8\n"


@pytest.mark.parametrize(
    "labels",
    [
        ("A Total", "B Total"),
        ("Total A", "Total B"),
        ("Subtotal", "Subtotal"),
        ("Total", "Total"),
        ("Summe A", "Summe B"),
    ],
)
def test_subtotals_are_refused_until_a_setting_decides(write, labels):
    path = write(SHOPS.format(*labels))
    with pytest.raises(InputError, match=f":4: .*`{labels[0]}`.*\n.*subtotals"):
        cells(path)
    skipped = cells(path, subtotals="skip")
    assert skipped.frame["shop"].to_list() == ["A", "A", "B", "B", "C"]
    assert skipped.notes == ["rows of totals left out: 2"]
    assert cells(path, skip_rows=list(labels)).frame.equals(skipped.frame)
    assert len(cells(path, subtotals="keep").frame) == 7


@pytest.mark.parametrize(
    "text",
    [
        "region;shop;y\nEast;A;1.000,5\nEast;B;2.000,25\nEast;Total;3.000,75\nWest;A;5\n",
        "shop,y\nEast Total,30\nA,10\nB,20\nWest Total,7\nC,3\nD,4\n",
        "shop,kind,y\nA,p,10\nB,q,20\nTotal,,12\n",
        "shop,y\nA,10\nB,20\nTotal,15\n",
        "shop,x,y\nA,1.5,10\nB,2.5,20\n,4,30\n",
    ],
)
def test_totals_are_found_wherever_they_stand(write, text):
    with pytest.raises(InputError, match="sum up"):
        cells(write(text))


@pytest.mark.parametrize("classes", [2, 6])
def test_texts_that_start_with_total_are_data(write, classes):
    rng = np.random.default_rng(0)
    texts = [f"{'Total' if rng.random() < 0.05 else 'Some'} waste {row}" for row in range(3000)]
    frame = pl.DataFrame({"text": texts, "y": rng.integers(0, classes, 3000)})
    assert len(cells(write(frame.write_csv())).frame) == 3000
    assert len(cells(write("text,y\ngood,1\nTotal joy,1\nbad,0\n")).frame) == 3


def test_ordinary_labels_are_not_totals(write):
    rng = np.random.default_rng(0)
    firms = [*rng.choice(["Total", "Shell", "Total Care", "Colgate Total"], 500), "Total"]
    frame = pl.DataFrame({"firm": firms, "x": rng.integers(0, 4, 501), "y": rng.integers(0, 2, 501)})
    assert len(cells(write(frame.write_csv())).frame) == 501
    assert len(cells(write("firm,x,y\nBP,3,28\nEni,1,9\nShell,4,31\nTotal,2,18\n")).frame) == 4


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", "Казань Москва да нет"),
        ("koi8_r", "Казань Москва"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1250", "Łódź Kraków Wrocław"),
        ("cp1250", "Plzeň Budějovice Nový"),
        ("cp1254", "İstanbul Muğla Üsküdar"),
        ("cp1256", "القاهرة دبي"),
        ("shift_jis", "東京 大阪"),
        ("gbk", "男 女"),
        ("big5", "台北 高雄"),
        ("euc_kr", "서울 부산"),
    ],
)
def test_a_named_code_page_is_used_and_spares_unicode_files(write, encoding, labels):
    text = "y\n" + "plain\n" * 200_000 + labels.replace(" ", "\n")
    for saved_as in (encoding, "utf-8"):
        found = cells(write(text.encode(saved_as)), encoding=encoding).frame["y"]
        assert found[200_000:].to_list() == labels.split()


@pytest.mark.parametrize(
    "labels",
    [
        "Genève à Noël",
        "Größe Köln",
        "São Conceição",
        "¿qué? España",
        "£5 €€€ 20°C µg/m³",
        "Værløse Hyvää",
        "“good” città",
    ],
)
def test_western_text_needs_no_setting(write, labels):
    text = "y\n" + labels.replace(" ", "\n")
    assert cells(write(text.encode("cp1252"))).frame["y"].to_list() == labels.split()


def test_format_1_runs_read_their_files_as_they_did(write, nested):
    old = upgrade_table_format({"encoding": None, "missing": [], "not_missing": []})
    assert cells(nested, **old).frame.columns == ["device", "y"]
    assert len(cells(write(SHOPS.format("Subtotal", "B Total")), **old).frame) == 7
    assert cells(write("y\nдля\n".encode("cp1251")), **old).frame.item() == "äëÿ"
    assert cells(write("y\nдля\n"), **old).frame.item() == "для"
