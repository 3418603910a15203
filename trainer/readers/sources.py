"""Finding the reader for a source."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from layers.errors import InputError, Mistakes, nearest
from layers.user_code.spec import names_code
from trainer.config.data import DataConfig
from trainer.config.sources import MEMORY_PREFIX, PACKAGED_PREFIX, AnySource, list_source_names
from trainer.readers.base import READERS, Reader, SourceSettings
from trainer.readers.in_memory import Readable, get_held_frame
from trainer.readers.python_values import Records
from trainer.readers.tables.files.opening import TableSource
from trainer.readers.tables.files.parts import find_parts, is_pattern
from trainer.readers.tables.long_tables import LongTableReader
from trainer.readers.tables.reader import TableReader


def reader_for(source: Readable, data: DataConfig) -> Reader[Any]:
    if isinstance(source, str) and source.startswith(MEMORY_PREFIX):
        source = get_held_frame(source)
    if not isinstance(source, pl.DataFrame | Records):
        require_files(source)
        if source == data.train:
            _check_no_shared_parts(source, data)
    return _choose_reader(source, data)


def infer_settings(data: DataConfig) -> SourceSettings:
    """Infer the splits and the target from the layout of `data.train`. That source need not exist."""
    return SourceSettings() if data.train is None else _choose_reader(data.train, data).infer_settings()


def _choose_reader(source: Readable, data: DataConfig) -> Reader[Any]:
    for reader in READERS.by_precedence():
        if reader.suits(source, data):
            return reader(source, data)
    table: TableSource
    if isinstance(source, pl.DataFrame):
        table = source
    else:
        table = list(map(Path, source)) if isinstance(source, list) else Path(str(source))
    return LongTableReader(table, data) if data.sequence else TableReader(table, data)


def _check_no_shared_parts(train: AnySource, data: DataConfig) -> None:
    """Reject a training file that is also validation or test data, as easily happens with a pattern like `*.csv`."""
    parts = {path.resolve() for path in list_paths(train)}
    if isinstance(train, dict) or len(parts) < 2:
        return
    for split, source in data.sources().items():
        if split != "train" and (shared := [path for path in list_paths(source) if path.resolve() in parts]):
            raise InputError(
                f"{shared[0]} is in both `data.train` and `data.{split}`",
                fix="leave it out of the training files",
                key=("data", "train"),
            )


def list_paths(source: AnySource) -> list[Path]:
    """List the files and folders that a source names, and the files that its patterns and table folders stand for."""
    paths = []
    for path in _list_named_paths(source):
        with suppress(InputError):
            paths += [part.path for part in find_parts(path) if part.path != path]
        if not is_pattern(path):
            paths.append(path)
    return paths


def require_files(source: AnySource) -> None:
    mistakes = Mistakes()
    for path in _list_named_paths(source):
        with mistakes.gather():
            if is_pattern(path) and not isinstance(source, dict):
                find_parts(path)
            elif not path.exists():
                raise InputError(f"there is no file or folder {path}", fix=_suggest_path(path))
    mistakes.raise_any()


def _list_named_paths(source: AnySource) -> list[Path]:
    names = [] if names_code(source) else list_source_names(source)
    return [Path(name) for name in names if not name.startswith((PACKAGED_PREFIX, MEMORY_PREFIX))]


def _suggest_path(path: Path) -> str:
    beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    if near := nearest(path.name, beside):
        return f"did you mean `{near}`?"
    return "check the path; in a run file it starts from that file"
