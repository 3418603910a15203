"""Listing the files of a folder of data."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from layers.errors import InputError

CHUNK_FILES = 1024
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


def list_visible_entries(folder: Path) -> Iterator[Path]:
    """List a folder's files and subfolders, except hidden ones: names that start with `.` or `__MACOSX`."""
    return (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def list_visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """List the files below a folder, at any depth, except hidden ones.

    Symbolic links are followed, unless they lead back to a folder that is being listed. `above` holds those folders.
    """
    above = (*above, folder.resolve())
    for entry in list_visible_entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:
            yield from list_visible_files(entry, above)


def require_utf8(paths: Iterable[Path]) -> None:
    for path in paths:
        if (legible := os.fsencode(path).decode(errors="replace")) != str(path):
            raise InputError("the path is not in UTF-8", fix="rename the file or folder", place=legible)
