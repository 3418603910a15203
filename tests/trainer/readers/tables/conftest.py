import pytest

from trainer.config.table_format import TableFormat
from trainer.readers.tables.reading import learn_table, read_table


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def learn(write):
    """Learn from a path or from the content of a CSV file, whose target is `y`."""

    def learn(source, targets=("y",), declared=None, required=(), ignore=(), known=None, **format):
        return learn_table(
            write(source) if isinstance(source, str | bytes) else source,
            targets=targets,
            declared=declared or {},
            required=required,
            ignore=ignore,
            known=known or {},
            format=TableFormat.parse(format),
        )

    return learn


@pytest.fixture
def read(write):
    """Read a small table into lists of values by column."""

    def read(source, types, optional=(), **format):
        source = write(source, "later.csv") if isinstance(source, str) else source
        [table] = read_table(source, types, optional=optional, format=TableFormat.parse(format))
        return table.frame.to_dict(as_series=False)

    return read


@pytest.fixture
def column():
    """The text of a table with these cells in its column `x`, beside a target `y`."""

    def column(cells, name="x", separator="\t"):
        return f"{name}{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)

    return column
