"""What the inputs and targets that come as files share: decoding on all the cores, and knowing a file by content."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np
import polars as pl

from layers.errors import InputError, Mistake, Mistakes
from trainer.data.column_types import ColumnType, File
from trainer.data.media import Medium
from trainer.data.rows import Array, Rows, first_true
from trainer.inputs.base import InputEncoder
from trainer.processes import count_usable_cores

BROKEN_SHOWN = 5
"""How many unusable files an error names. The others are only counted."""

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class FileEncoder(InputEncoder):
    """An input whose samples are files, given by path or by content, or else arrays of what such files hold."""

    medium: ClassVar[type[Medium]]
    """The kind of file that the encoder decodes."""

    @classmethod
    def fingerprints(cls, rows: Rows, name: str) -> Array:
        """Hash each file's content, so that a copy under another name counts as the same sample."""
        if name in rows.arrays:
            return super().fingerprints(rows, name)
        return np.array([_hash_content(cell) for cell in rows.column(name)], np.uint64)

    def column_types(self) -> Mapping[str, ColumnType]:
        return {self.name: File(type=self.medium.name)}

    def files(self, rows: Rows) -> pl.Series | None:
        has_paths = self.name not in rows.arrays and rows.column(self.name).dtype == pl.String
        return rows.column(self.name) if has_paths else None

    def require_files(self, rows: Rows) -> pl.Series:
        """Return the path or the content of each row's file. A blank cell raises `InputError`."""
        cells = rows.column(self.name)
        if (blank := first_true(cells.is_null())) is not None:
            fix = f"give every row {self.medium.singular}"
            raise InputError(f"`{self.name}` is blank", fix=fix, place=rows.table.place(blank))
        return cells


def has_file_in_every_row(rows: Rows, name: str) -> bool:
    """Whether a field is a column of files without a blank cell, and not an array."""
    return name not in rows.arrays and not rows.column(name).has_nulls()


def process_files(
    work: Callable[[Item], Outcome], items: Iterable[Item], *, noun: str = "files", source: str = ""
) -> list[Outcome]:
    """Call `work` for each file, or row with a file, on all the cores, and return the results in order.

    Threads suffice, since Pillow, libsndfile and soxr release the interpreter's lock. The `InputError`s of all the
    calls are raised as one, which names the first few, and counts the rest as more of the `noun` in `source`.
    """

    def attempt(item: Item) -> Outcome | InputError:
        try:
            return work(item)
        except InputError as error:
            return InputError.of(error.mistakes)  # without the traceback, which holds the file's content

    with ThreadPoolExecutor(count_usable_cores()) as pool:
        outcomes = list(pool.map(attempt, items))
    errors = [each for each in outcomes if isinstance(each, InputError)]
    mistakes = Mistakes(dict.fromkeys(mistake for error in errors for mistake in error.mistakes))
    if more := mistakes[BROKEN_SHOWN:]:
        problem = f"{len(more):,} more of the {noun} cannot be used"
        mistakes[BROKEN_SHOWN:] = [Mistake(problem, more[0].fix, place=source)]
    mistakes.raise_any()
    return [each for each in outcomes if not isinstance(each, InputError)]


def _hash_content(cell: str | bytes | None) -> int:
    """Hash a file, given as a path or as bytes, into 64 bits. A file that cannot be read is hashed by its path."""
    try:
        content = cell if isinstance(cell, bytes) else Path(cell or "").read_bytes()
    except OSError:  # decoding reports it
        content = str(cell).encode()
    return zlib.crc32(content) << 32 | zlib.adler32(content)
