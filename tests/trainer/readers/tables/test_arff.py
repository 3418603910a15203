"""An ARFF file gives its values with the types that it declares, or a message that names the line."""

import gzip
from contextlib import suppress
from datetime import datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.data.column_types import Date, Number, Text
from trainer.readers.tables.files.arff import table

HEADER = """\
% Weather, by the café's window
@RELATION 'a b'

@attribute 'wind speed' REAL [0,100]
@Attribute\tlevel{1, 2, 3}  % not a quantity
@attribute note string
@attribute day date "dd/MM/yyyy HH:mm"
@attribute y {no,'yes, a lot'}
@DATA
"""
DENSE = HEADER + "1.250,2,'it\\'s 5%',\"01/02/2024 10:30\",'yes, a lot'\n% a gap\n\n0,1,?,?,no % calm\n"
ROWS = [(1.25, "2", "it's 5%", datetime(2024, 2, 1, 10, 30), "yes, a lot"), (0, "1", None, None, "no")]
SAVINGS = {
    "dense.arff": DENSE,
    "sparse.arff": HEADER + "{0 1.250, 1 2, 2 \"it's 5%\", 4 'yes, a lot', 3 '01/02/2024 10:30'}\n{}",
    "spaces.arff": HEADER + "1.250\t2 'it\\'s 5\\%' '01/02/2024 10:30' 'yes, a lot'\n 0 , 1, ? ,?, no,\n",
    "windows.ARFF": DENSE.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin.arff": DENSE.encode("latin-1"),
    "packed.arff.gz": gzip.compress(DENSE.encode()),
}
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def as_arff(rows, **types):
    attributes = "".join(f"@attribute {name} {type}\n" for name, type in types.items())
    return f"@relation r\n{attributes}@data\n" + "".join(f"{row}\n" for row in rows)


@pytest.fixture
def arff(write):
    return lambda rows, **types: write(as_arff(rows, **types), "t.arff")


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_same_rows(learn, write, name):
    learnt = learn(write(SAVINGS[name], name))
    assert learnt.table.frame.columns == ["wind speed", "level", "note", "day", "y"]
    assert learnt.table.frame.rows() == ROWS


def test_places_count_lines_across_blocks(learn, write, monkeypatch):
    monkeypatch.setattr(table, "MAX_BLOCK_CELLS", 1)
    monkeypatch.setattr(table, "SAMPLE_BYTES", 7)
    rows = learn(write(DENSE, "t.arff")).table
    assert [rows.place(row).rpartition(":")[2] for row in range(2)] == ["10", "13"]


def test_declared_types_beat_the_look_of_the_cells(learn, arff):
    rows = [f"{row},{row % 3},{row % 5},{row % 7}.5,20240{row % 9 + 1},{row % 2}" for row in range(40)]
    path = arff(
        rows, id="numeric", level="{0,1,2}", count="integer", code="string", month="date yyyyMM", y="real"
    )
    learnt = learn(path)
    types = {name: each.type for name, each in learnt.types.items()}
    assert types == {
        "level": "category",
        "count": "number",
        "code": "category",
        "month": "date",
        "y": "number",
    }
    assert list(learnt.left_out) == ["id"]
    overridden = learn(path, declared={"level": "number", "y": "category"}).types
    assert (overridden["level"].type, overridden["y"].type) == ("number", "category")


def test_strings_are_text_if_they_hold_sentences(learn, arff):
    rows = [f"'this is the review of film number {row} of the year',{'ab'[row % 2]}" for row in range(30)]
    assert [each.type for each in learn(arff(rows, x="string", y="string")).types.values()] == [
        "text",
        "category",
    ]


def test_a_nominal_target_of_many_numbers_is_classes(learn, arff):
    labels = ",".join(map(str, range(50)))
    learnt = learn(arff([f"1,{row % 50}" for row in range(500)], x="real", y=f"{{{labels}}}"))
    assert learnt.types["y"].type == "category"


def test_declared_labels_are_never_missing_or_merged(learn, read, arff):
    labels = ["NA", "null", "None", "no", "No", "?"]
    path = arff([*(f"1,'{each}'" for each in labels), "1,?"], x="real", y="{NA,null,None,no,No,'?'}")
    learnt = learn(path)
    assert learnt.table.frame["y"].to_list() == read(path, learnt.types)["y"] == [*labels, None]
    assert learn(path, missing=["None"]).table.frame["y"].null_count() == 2


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("", "2024-03-25T10:30:05", datetime(2024, 3, 25, 10, 30, 5)),
        ("yyyy", "1999", datetime(1999, 1, 1)),
        ("MM/dd/yy", "01/02/03", datetime(2003, 1, 2)),
        ("\"EEE d MMMM yyyy 'at' h:mm a\"", "Mon 25 March 2024 at 1:05 PM", datetime(2024, 3, 25, 13, 5)),
        (
            "\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"",
            "2024-03-25T10:30:05.250+0200",
            datetime(2024, 3, 25, 8, 30, 5, 250000),
        ),
        ("'yyyy-MM-dd HH:mm z'", "2024-03-25 10:30 UTC", datetime(2024, 3, 25, 10, 30)),
    ],
)
def test_dates_follow_their_declared_format(read, arff, pattern, cell, moment):
    assert read(arff([f"'{cell}'"], x=f"date {pattern}"), {"x": Date()}) == {"x": [moment]}


def test_escapes_are_read(read, arff):
    path = arff([r"'a\tb\nc\\d\101\u00e9\ud83d\ude00'"], x="string")
    assert read(path, {"x": Text()}) == {"x": ["a\tb\nc\\dAé😀"]}


def test_an_identifier_keeps_its_digits(read, arff):
    assert read(arff(["12345678901234567"], id="numeric"), {"id": Text()}) == {"id": ["12345678901234567"]}


def test_weights_in_braces_are_passed_over_with_a_note(learn, arff):
    rows = learn(arff(["1,a", "2,b,{5}", "{0 3}, {0.5}"], x="real", y="{a,b}")).table
    assert rows.frame.rows() == [(1, "a"), (2, "b"), (3, "a")]
    [note] = rows.notes
    assert "t.arff:6" in note


def quote(text, mark):
    return mark + text.replace("\\", "\\\\").replace(mark, f"\\{mark}").replace("\n", "\\n") + mark


@reusing_fixtures
@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.just(0.0) | st.floats(-1e30, 1e30),
            st.none() | st.text("a ,'\"\\%{}?\n\té", max_size=6).map("x{}x".format),
            st.booleans(),
        ),
        min_size=1,
        max_size=5,
    ),
    mark=st.sampled_from("'\""),
    comma=st.sampled_from([",", " , ", ",\t"]),
)
def test_any_values_come_back_from_dense_and_sparse_rows(read, arff, rows, mark, comma):
    lines = []
    for number, text, is_sparse in rows:
        cells = ["?" if number is None else repr(number), "?" if text is None else quote(text, mark)]
        entries = [f"{index} {cell}" for index, cell in enumerate(cells) if cell != "0.0"]
        lines.append(f"{{{comma.join(entries)}}}" if is_sparse else comma.join(cells))
    found = read(arff(lines, x="real", t="string"), {"x": Number(), "t": Text()})
    assert list(zip(found["x"], found["t"], strict=True)) == [row[:2] for row in rows]


@reusing_fixtures
@given(
    type=st.sampled_from(["real", "string", "{a,1}", "date"]) | st.text("date{},' yM", max_size=9),
    rows=st.text("a01 ,'\"\\u%{}?\n", max_size=20),
)
def test_any_text_is_read_or_refused(learn, arff, type, rows):
    with suppress(InputError):
        learn(arff([rows], x=type, y="string"))


@pytest.mark.parametrize(
    ("type", "row", "message"),
    [
        ("real", "1", ":6: the header declares 2 attributes but this row has 1 value"),
        ("real", "1,a,b", ":6: .* has 3 values"),
        ("real", "1,c", ":6: `c` is not one of the labels of `y`: `a`, `b`"),
        ("real", "many,a", ":6: `many` in column `x`"),
        ("string", "'open,a", ":6: a quote opens a value"),
        ("string", "'it's',a", ":6: a quoted value has other text"),
        ("real", "{0 1", ":6: this sparse row does not end"),
        ("real", "{2 1}", ":6: there is no attribute 2"),
        ("real", "{0 1, 0 2}", ":6: attribute 0 has two values"),
        ("real", "{0:1}", ":6: `0:1` is no entry"),
        ("date yyyy-MM", "2024-13,a", ":6: `2024-13` does not fit the date format of `x`, yyyy-MM"),
        ("date yyyy-ww", "", ":2: the `ww` of the date format"),
        ("float", "", ":2: `x` has the unknown type `float`"),
        ("", "", ":2: the attribute lacks a name or a type"),
        ("{a,b", "", ":2: the labels of `x` have no `}`"),
        ("relational", "", ":2: `x` is relational"),
    ],
)
def test_a_mistake_names_its_line(learn, arff, type, row, message):
    with pytest.raises(InputError, match=rf"t\.arff{message}"):
        learn(arff(["?,a", row], x=type, y="{a,b}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,a\n", ":1: `x,y` is out of place"),
        ("@relation r\n@attribute y real\n", ": there is no `@data` line"),
        ("@relation r\n@attribute y real\n@data\n", ": the table has no rows"),
        ("% nothing\n", ": the table is empty"),
    ],
)
def test_an_incomplete_file_is_refused(learn, write, text, message):
    with pytest.raises(InputError, match=rf"t\.arff{message}"):
        learn(write(text, "t.arff"))


def test_a_model_predicts_alike_from_arff_and_csv(stackfit, put):
    frame = pl.DataFrame(
        [(row / 8, row % 3 + 1, row % 2) for row in range(40)], ["x", "level", "y"], orient="row"
    )
    types = {"x": "real", "level": "{1,2,3}", "y": "{0,1}"}
    put("train.arff", as_arff(frame.write_csv(include_header=False).split(), **types))
    put("new.arff", as_arff([f"{x},{level},?" for x, level, _ in frame.rows()], **types))
    put("new.csv", frame.drop("y"))
    put("run.yaml", stackfit("init", "train.arff", "--target", "y").out)
    assert stackfit("train", "run.yaml", "train.epochs=1", "--out", "run").says(r"category of 3 +level")
    for kind in ("arff", "csv"):
        stackfit("predict", "run", f"new.{kind}", "--keep", "level", "--out", f"{kind}.csv")
    assert pl.read_csv("arff.csv").equals(pl.read_csv("csv.csv"))


@pytest.mark.parametrize(("trim", "expected"), [(True, ["a b", "c"]), (False, [" a b ", "c"])])
def test_only_quoted_spaces_are_kept_without_trimming(learn, arff, trim, expected):
    path = arff(["' a b ', 1", " c , 2"], note="string", y="numeric")
    assert learn(path, declared={"note": "text"}, trim=trim).table.frame["note"].to_list() == expected
