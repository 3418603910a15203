"""Opening a file that may be compressed."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from layers.errors import InputError, listing

COMPRESSED_SUFFIXES = (".gz", ".zip")


@contextmanager
def open_content(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Open a file that may be compressed.

    Yields the raw file, whose position shows progress, and its unpacked content.
    """
    with path.open("rb") as file:
        match path.suffix.lower():
            case ".gz":
                with gzip.open(file) as content:
                    yield file, cast(BinaryIO, content)
            case ".zip":
                with _open_member(file, path) as content:
                    yield file, content
            case _:
                yield file, file


def _open_member(file: BinaryIO, path: Path) -> BinaryIO:
    """Open the table in an archive such as `train.csv.zip`: the only file, the only `.csv`, or `train.csv`."""
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and not _is_hidden(name)]
        of_format = [name for name in names if name.lower().endswith(Path(path.stem).suffix.lower())]
        namesakes = [name for name in names if PurePosixPath(name).name == path.stem]
        for found in (names, of_format, namesakes):
            if len(found) == 1:
                return cast(BinaryIO, archive.open(found[0]))
    except RuntimeError as error:  # a password, or a method of compression that Python lacks
        raise InputError(f"cannot be unpacked: {error}", fix="unpack it first", place=str(path)) from None
    problem = f"this archive holds {listing(names) or 'no file'}"
    raise InputError(problem, fix="unpack it, and name the table that you mean", place=str(path))


def _is_hidden(name: str) -> bool:
    """Whether a member of an archive is clutter, such as the `__MACOSX/._NAME` and `.DS_Store` that macOS adds."""
    member = PurePosixPath(name)
    return "__MACOSX" in member.parts or member.name.startswith(".")
