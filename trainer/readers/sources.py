"""Finding the reader for a source."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from layers.errors import InputError, Mistakes, nearest
from layers.user_code.spec import Code, names_code
from trainer.config.data import DataConfig
from trainer.config.sources import MEMORY_PREFIX, AnySource, source_names
from trainer.data.column_types import AUDIO_SUFFIXES, IMAGE_SUFFIXES
from trainer.readers.arrays.reader import ARRAY_SUFFIXES, ArrayReader
from trainer.readers.base import Reader
from trainer.readers.ctf.reader import CtfReader
from trainer.readers.digits import reader as digits
from trainer.readers.folders.reader import LABEL, FolderReader
from trainer.readers.in_memory import Readable, held_frame
from trainer.readers.records.reader import DatasetReader, RecordReader, Records
from trainer.readers.tables.files.opening import TableSource
from trainer.readers.tables.files.parts import find_parts, is_pattern, is_table_folder
from trainer.readers.tables.long_tables import LongTableReader
from trainer.readers.tables.reader import TableReader
from trainer.tasks.mask.folders.layouts import MASK
from trainer.tasks.mask.folders.pairs import PairedFolderReader


def reader_for(source: Readable, data: DataConfig) -> Reader:
    if isinstance(source, str) and source.startswith(MEMORY_PREFIX):
        source = held_frame(source)
    if isinstance(source, pl.DataFrame):
        return _table_reader(source, data)
    if isinstance(source, Records):
        return RecordReader(data, source)
    if names_code(source):
        settings = (f"data.{split}" for split, each in data.sources().items() if each == source)
        return DatasetReader(data, Code.parse(source), next(settings, "the data"))
    require_files(source)
    if source == data.train:
        _refuse_shared_parts(source, data)
    if isinstance(source, dict):
        folders = {field: Path(name) for field, name in source.items()}
        return PairedFolderReader(folders, data) if _names_folders(source) else ArrayReader(data, source)
    if isinstance(source, list):
        return _table_reader(list(map(Path, source)), data)
    if source in digits.READERS:
        return digits.READERS[source](data)
    path, name = Path(source), source.lower()
    if is_pattern(path) or is_table_folder(path):
        return _table_reader(path, data)
    if path.is_dir() or name.endswith(IMAGE_SUFFIXES + AUDIO_SUFFIXES):
        return FolderReader(path, data)
    if name.endswith(ARRAY_SUFFIXES):
        return ArrayReader(data, path)
    return CtfReader(data, path) if name.endswith(".ctf") or data.streams else _table_reader(path, data)


def _table_reader(source: TableSource, data: DataConfig) -> Reader:
    return (
        LongTableReader(TableReader(source, data), data.sequence)
        if data.sequence
        else TableReader(source, data)
    )


def _refuse_shared_parts(train: AnySource, data: DataConfig) -> None:
    """A pattern such as `*.csv` easily takes in the rows that are to be held out."""
    parts = {path.resolve() for path in paths_of(train)}
    if isinstance(train, dict) or len(parts) < 2:
        return
    for split, source in data.sources().items():
        if split != "train" and (shared := [path for path in paths_of(source) if path.resolve() in parts]):
            raise InputError(
                f"{shared[0]} is in both `data.train` and `data.{split}`",
                fix="leave it out of the training files",
                key=("data", "train"),
            )


def implied_target(source: AnySource | None) -> str | None:
    """What there is to learn from folders, if no target is named."""
    if isinstance(source, dict):
        return MASK if MASK in source and _names_folders(source) else None
    is_media = isinstance(source, str) and Path(source).is_dir() and not is_table_folder(Path(source))
    return LABEL if is_media else None


def _names_folders(source: AnySource) -> bool:
    return any(path.is_dir() for path in _named_paths(source))


def paths_of(source: AnySource) -> list[Path]:
    """The files and folders that a source names, and the parts of a table that it leads to."""
    paths = []
    for path in _named_paths(source):
        with suppress(InputError):
            paths += [part.path for part in find_parts(path) if part.path != path]
        if not is_pattern(path):
            paths.append(path)
    return paths


def require_files(source: AnySource) -> None:
    mistakes = Mistakes()
    for path in _named_paths(source):
        with mistakes.gather():
            if is_pattern(path) and not isinstance(source, dict):
                find_parts(path)
            elif not path.exists():
                raise InputError(f"there is no file or folder {path}", fix=_remedy_for_absent(path))
    mistakes.raise_any()


def _named_paths(source: AnySource) -> list[Path]:
    names = [] if names_code(source) else source_names(source)
    return [Path(name) for name in names if name not in digits.READERS and not name.startswith(MEMORY_PREFIX)]


def _remedy_for_absent(path: Path) -> str:
    beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    if near := nearest(path.name, beside):
        return f"did you mean `{near}`?"
    return "check the path; in a run file it starts from that file"
