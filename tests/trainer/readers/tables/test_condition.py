"""`data.where` keeps the rows that meet it, however the file writes its numbers and dates."""

from pathlib import Path

import polars as pl
import pytest

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.readers.tables.reading import learn_table
from trainer.readers.tables.sampling import Selection

TABLE = """\
Unit Price;day;zip;shop;open;y
9,5;13/01/2024;01234;north;true;1,5
10,5;02/02/2024;01234;NA;false;2,5
;25/12/2023;90210;south;true;3,5
100;01/03/2024;90210;north;false;4,5
"""


@pytest.fixture
def select(write):
    def select(where, source=TABLE):
        settings = {"declared": {}, "required": (), "ignore": ["shop", "day"], "format": TableFormat()}
        source = write(source) if isinstance(source, str) else source
        return learn_table(source, targets=["y"], selection=Selection(where), **settings).table

    return select


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ('"unit price" > 10', [3, 5]),
        ("day >= '2024-02-01'", [3, 5]),
        ("day BETWEEN '2023-12-01' AND '2024-01-31'", [2, 4]),
        ("day < '2024-02-02 08:00:00' AND day > DATE '2024-01-13'", [3]),
        ("zip = '01234'", [2, 3]),
        ("shop IN ('north', 'east') AND NOT open", [5]),
        ('"Unit Price" IS NULL', [4]),
        ("shop IS NULL", [3]),
        ("y < 3", [2, 3]),
    ],
)
def test_rows_are_kept_by_their_values_and_keep_their_lines(select, where, lines):
    table = select(where)
    assert table.lines.to_list() == lines
    assert "shop" not in table.frame


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("shop = north", "has no column `north`"),
        ("y >", "the condition fails"),
        ("y + 1", "not true or false"),
        ("y > 99", "no row of .* meets"),
        ("1 = 1", "names no column"),
        ("y > AVG(y)", "each row alone"),
        ("y IN (SELECT y FROM read_csv('other.csv'))", "each row alone"),
        ("y > 1) FROM other --", "the condition fails"),
    ],
)
def test_a_faulty_condition_is_explained(select, where, problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.csv").write_text("y\n1.5\n")
    with pytest.raises(InputError, match=problem):
        select(where)


def test_a_condition_trains_as_the_filtered_file_does(stackfit):
    table = pl.DataFrame(
        {"x": [row * 0.37 % 1 for row in range(200)], "y": [row % 7 + 0.5 for row in range(200)]}
    )
    table.write_parquet("all.parquet")
    table.filter(pl.col("x") > 0.4).write_parquet("some.parquet")
    settings = ("data.target=y", "train.epochs=1")
    trained = stackfit("train", "data.train=all.parquet", "data.where='x > 0.4'", *settings, "--out", "one")
    assert trained.says(r"\d+ of 200 rows meet `data.where`")
    stackfit("train", "data.train=some.parquet", *settings, "--out", "other")
    assert stackfit("evaluate", "one", "--json").json == stackfit("evaluate", "other", "--json").json
    assert stackfit("predict", "one", "all.parquet", "--out", "all.csv").says("200 predictions")
