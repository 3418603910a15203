"""Turning a file's bytes into lines."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from layers.errors import InputError

SAMPLE_BYTES = 1 << 20


def detect_encoding(path: Path) -> str:
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        sample = bytearray(file.read(SAMPLE_BYTES))
        while not sample[-4:].isascii() and (more := file.read(4)):  # never stop inside a character
            sample += more
    match = from_bytes(sample).best()
    if match is None:
        raise _undecodable(path, "any known encoding")
    return "utf-8" if match.encoding == "ascii" else match.encoding


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines, each ending in a line feed whatever the file's line ends."""
    try:
        with (gzip.open if _is_gzipped(path) else open)(path, "rt", encoding=encoding) as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except UnicodeError:
        raise _undecodable(path, encoding) from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _undecodable(path: Path, encoding: str) -> InputError:
    return InputError(
        f"this is not text in {encoding}",
        fix="save it as UTF-8, or set `data.format.encoding`, for example to `cp1252`",
        place=str(path),
    )
