"""Finding the reader for a source."""

from pathlib import Path

import polars as pl

from layers.errors import InputError, Mistakes, suggestion
from trainer.config.data import DataConfig
from trainer.config.sources import AnySource
from trainer.data.readers import digits
from trainer.data.readers.arrays import ArrayReader
from trainer.data.readers.base import Reader
from trainer.data.readers.ctf import CtfReader
from trainer.data.readers.folders import FolderReader
from trainer.data.readers.long_tables import LongTableReader
from trainer.data.readers.tables import TableReader
from trainer.tables.types import IMAGE_SUFFIXES

ARRAY_SUFFIXES = (".npz", ".npy", ".idx", "ubyte", "ubyte.gz", ".idx.gz", ".npy.gz")


def reader_for(source: AnySource | pl.DataFrame, data: DataConfig) -> Reader:
    if isinstance(source, pl.DataFrame):
        return _table_reader(source, data)
    require_files(source)
    if isinstance(source, dict):
        return ArrayReader(data, source)
    if source in digits.READERS:
        return digits.READERS[source](data)
    path, name = Path(source), source.lower()
    if path.is_dir() or name.endswith(IMAGE_SUFFIXES):
        return FolderReader(path, data)
    if name.endswith(ARRAY_SUFFIXES):
        return ArrayReader(data, path)
    return CtfReader(data, path) if name.endswith(".ctf") or data.streams else _table_reader(path, data)


def _table_reader(source: Path | pl.DataFrame, data: DataConfig) -> Reader:
    return (
        LongTableReader(TableReader(source, data), data.sequence)
        if data.sequence
        else TableReader(source, data)
    )


def paths_of(source: AnySource) -> list[Path]:
    names = source.values() if isinstance(source, dict) else [source]
    return [Path(name) for name in names if name not in digits.READERS]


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
