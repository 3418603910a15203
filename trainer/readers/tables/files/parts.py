"""Finding the files of a table: a single file, the matches of a pattern, or the parts in a folder."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from layers.errors import InputError, listing
from trainer.readers.tables.files.compression import COMPRESSED_SUFFIXES

TEXT_SUFFIXES = {
    "delimited": (".csv", ".tsv", ".txt"),
    "json": (".json", ".jsonl", ".ndjson"),
    "arff": (".arff",),
}
SUFFIXES = {
    **{
        name: tuple(suffix + packed for packed in ("", *COMPRESSED_SUFFIXES) for suffix in plain)
        for name, plain in TEXT_SUFFIXES.items()
    },
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
"""How the lower-case name of a file in each format ends."""
NOT_DATA = (".", "_", "~$")
"""How the names of hidden files, Spark's markers and Excel's locks start."""
WILDCARD = re.compile(r"[*?]|\[.+\]")
SPLIT_NAME = re.compile(r"(?i)(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    path: Path
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """The constant columns that folder names such as `year=2024` add to the file's rows."""


def detect_format(path: Path) -> str | None:
    return next((name for name, suffixes in SUFFIXES.items() if path.name.lower().endswith(suffixes)), None)


def is_pattern(path: Path) -> bool:
    """Whether a path has wildcards. A path that exists is never a pattern."""
    return not path.exists() and bool(WILDCARD.search(str(path.relative_to(_find_existing_ancestor(path)))))


def is_table_folder(path: Path) -> bool:
    """Whether a folder is named like a table, or holds Parquet files and nothing else."""
    if not path.is_dir():
        return False
    formats = map(detect_format, _walk_files(path))
    return bool(detect_format(path)) or (next(formats, None) == "parquet" and set(formats) <= {"parquet"})


def find_parts(path: Path) -> list[Part]:
    """The files that a path stands for, in the order of their names, with `part-2` before `part-10`."""
    if is_pattern(path):
        root = _find_existing_ancestor(path)
        files = list(_find_matches(root, path.relative_to(root)))
    elif is_table_folder(path):
        root, files = path, [file for file in _walk_files(path) if detect_format(file)]
        _check_single_split(path, files)
    else:
        return [Part(path)]
    if not files:
        raise InputError(
            f"there are no files for {path}", fix="check the path; in a run file it starts from that file"
        )
    return [
        Part(file, _parse_partition(file.relative_to(root)))
        for file in sorted(set(files), key=_to_natural_key)
    ]


def _find_existing_ancestor(path: Path) -> Path:
    return next((folder for folder in path.parents if folder.exists()), Path(path.anchor))


def _find_matches(root: Path, pattern: Path) -> Iterator[Path]:
    try:
        matches = list(root.glob(str(pattern)))
    except ValueError:
        fix = "write `**` as a whole folder name, as in `data/**/*.csv`"
        raise InputError(f"{root / pattern} is not a valid pattern", fix=fix) from None
    for match in matches:
        is_hidden = any(name.startswith(NOT_DATA) for name in match.relative_to(root).parts)
        if not is_hidden or pattern.name.startswith(NOT_DATA):
            yield from _walk_files(match) if match.is_dir() else [match]


def _walk_files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(NOT_DATA)]
        yield from (Path(parent, name) for name in files if not name.startswith(NOT_DATA))


def _check_single_split(folder: Path, files: list[Path]) -> None:
    """Reject a folder with files of several splits. Joining test rows to training rows would flatter every score."""
    by_split = {
        found[1].lower(): file
        for file in files
        if (found := SPLIT_NAME.search(str(file.relative_to(folder))))
    }
    if len(by_split) > 1:
        names = sorted(str(file.relative_to(folder)) for file in by_split.values())
        fix = "give each split its own file or pattern; `FOLDER/*` joins them all"
        raise InputError(f"this folder holds several splits: {listing(names)}", fix=fix, place=str(folder))


def _parse_partition(relative: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in relative.parent.parts if "=" in name)
    return {
        unquote(key): None if value == NULL_PARTITION else unquote(value).strip() or None
        for key, value in pairs
    }


def _to_natural_key(path: Path) -> list[str | int]:
    return [
        int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(path)))
    ]
