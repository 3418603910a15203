"""Turning a file's bytes into lines."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from layers.errors import InputError

SAMPLE_BYTES = 1 << 20
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""In order of preference. A table has too little prose to rank encodings by how natural its text looks."""


def detect_encoding(path: Path) -> str:
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        sample = bytearray(file.read(SAMPLE_BYTES))
        while not sample[-4:].isascii() and (more := file.read(4)):  # never stop inside a character
            sample += more
    matches = from_bytes(sample, cp_isolation=USUAL_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    fitting = {encoding for match in matches for encoding in match.could_be_from_charset}
    return min(fitting, key=USUAL_ENCODINGS.index, default="utf_8")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines, each ending in a line feed whatever the file's line ends."""
    try:
        with (gzip.open if _is_gzipped(path) else open)(path, "rt", encoding=encoding) as file:
            first = file.readline().removeprefix("\ufeff")
            if "\0" in first:  # UTF-16 with no byte-order mark, or not text at all
                raise UnicodeError
            yield first
            yield from file
    except UnicodeError:
        fix = "save it as UTF-8, or set `data.format.encoding`, for example to `cp1252` or `utf-16-le`"
        raise InputError(f"this is not text in {encoding}", fix=fix, place=str(path)) from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
