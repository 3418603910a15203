"""Finding the reader for a source."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from layers.errors import InputError, Mistakes, suggestion
from trainer.config.data import AnySource, DataConfig
from trainer.data.readers import digits
from trainer.data.readers.base import Reader
from trainer.data.readers.tables import TableReader
from trainer.data.rows import Rows
from trainer.tables.table import Table


def reader_for(source: AnySource | pl.DataFrame, data: DataConfig) -> Reader:
    if isinstance(source, pl.DataFrame):
        return TableReader(source, data)
    require_files(source)
    if source == digits.NAME:
        return digits.DigitsReader(data)
    assert isinstance(source, str)
    return TableReader(Path(source), data)


def paths_of(source: AnySource) -> list[Path]:
    names = source.values() if isinstance(source, dict) else [source]
    return [Path(name) for name in names if name != digits.NAME]


def require_files(source: AnySource) -> None:
    mistakes = Mistakes()
    for path in paths_of(source):
        with mistakes.gather():
            if not path.exists():
                beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
                near = suggestion(path.name, beside)
                fix = (
                    near
                    if near.startswith("did")
                    else "check the path; in a run file it starts from that file"
                )
                raise InputError(f"there is no file or folder {path}", fix=fix)
    mistakes.raise_any()


def joined(chunks: Iterable[Rows]) -> Rows:
    """All the chunks of one source. Only tables come in more than one."""
    first, *rest = chunks
    tables = [chunk.table for chunk in (first, *rest)]
    frame, lines = pl.concat(table.frame for table in tables), pl.concat(table.lines for table in tables)
    return Rows(Table(frame, first.table.source, lines), first.arrays) if rest else first
