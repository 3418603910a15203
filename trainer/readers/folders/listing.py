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
    """The files and subfolders of a folder, without those that editors and archivers hide."""
    return (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def list_visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All visible files below a folder. Links are followed, unless they lead back to a folder `above`."""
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
