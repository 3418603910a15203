"""Turning a file's bytes into text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from layers.errors import InputError
from trainer.readers.tables import progress
from trainer.readers.tables.files.compression import open_content

SAMPLE_BYTES = 1 << 20
BYTE_ORDER_MARKS = {
    "utf_32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # first, since its mark starts with that of UTF-16
    "utf_16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
WESTERN = "cp1252"
CODE_PAGES = (*(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))), "gb18030", "big5", "koi8-r")
"""The encodings other than Unicode in which spreadsheets save text."""
WESTERN_HEAD_START = 0.04
"""What is added to chardet's confidence in cp1252.

A few accents fit many code pages, and most such files are Western.
"""


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    is_guessed: bool = False
    """Whether the encoding was detected, because neither the file nor a setting names it."""

    @classmethod
    def open(cls, path: Path, code_page: str | None) -> Self:
        """Settle a file's encoding: Unicode if the bytes show it, or else `code_page`, or else a detected code page."""
        status = path.stat()
        sample = _read_sample(path.absolute(), status.st_size, status.st_ctime_ns)
        if sample.isascii():  # so is much UTF-16, but its line breaks have two bytes
            return cls(path, code_page if code_page and "\n".encode(code_page) in sample else "utf_8")
        for encoding, marks in BYTE_ORDER_MARKS.items():
            if sample.startswith(marks):
                return cls(path, encoding)
        if _can_decode(sample, "utf_8") or (not code_page and _is_damaged_utf_8(sample)):
            return cls(path, "utf_8")
        return cls(path, code_page) if code_page else cls(path, _detect_code_page(sample), is_guessed=True)

    @property
    def notes(self) -> list[str]:
        if not self.is_guessed:
            return []
        remedy = "if its letters come out wrong, set `data.format.encoding`"
        return [f"{self.path.name} is not Unicode, and is read as {self.encoding}; {remedy}"]

    def read_blocks(self, characters: int) -> Iterator[str]:
        """Yield the text in blocks of whole lines, about `characters` long or longer.

        Every line end becomes a line feed.
        """
        size = max(self.path.stat().st_size, 1)
        try:
            with open_content(self.path) as (file, content):
                text = io.TextIOWrapper(content, self.encoding)
                block = (text.read(characters) + text.readline()).removeprefix("\ufeff")
                if "\0" in block.partition("\n")[0]:  # UTF-16 with no byte-order mark, or not text at all
                    raise UnicodeError
                while block:
                    following = text.read(characters) + text.readline()
                    if len(following) < characters:
                        block, following = block + following, ""
                    progress.advance(file.tell() / size)
                    yield block
                    block = following
        except UnicodeError:
            fix = "save it as UTF-8, or set `data.format.encoding`, for example to `cp1251` or `utf-16-le`"
            raise InputError(f"this is not text in {self.encoding}", fix=fix, place=str(self.path)) from None


@lru_cache(maxsize=4)
def _read_sample(path: Path, *version: int) -> bytes:
    """Read the first stretch of a file that is not plain ASCII, or else its start. `version` only keys the cache."""
    with open_content(path) as (_, content):
        start = sample = content.read(SAMPLE_BYTES) + content.readline(SAMPLE_BYTES)
        while sample and sample.isascii():
            sample = content.read(SAMPLE_BYTES) + content.readline(SAMPLE_BYTES)
    return sample or start


def _can_decode(sample: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(sample, final=len(sample) < SAMPLE_BYTES)
    except UnicodeError:
        return False
    return True


def _is_damaged_utf_8(sample: bytes) -> bool:
    """Whether nearly all non-ASCII bytes are valid UTF-8, in which case any code page would garble the text."""
    valid = len(sample.decode("utf_8", "ignore").encode())
    return valid - len(sample.decode("ascii", "ignore")) > 10 * (len(sample) - valid)


def _detect_code_page(sample: bytes) -> str:
    """Guess the code page from the words that are not ASCII, which the rest of a table would drown out."""
    import chardet  # few files need it

    words = sample.replace(b",", b" ").replace(b";", b" ").split()
    telling = b" ".join(sorted({word for word in words if len(word) > 1 and not word.isascii()}))
    guesses = chardet.detect_all(
        telling + b" ", ignore_threshold=True, include_encodings=CODE_PAGES, compat_names=False
    )
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses if guess["encoding"]}
    if _can_decode(sample, WESTERN):
        scores[WESTERN] = scores.get(WESTERN, 0) + WESTERN_HEAD_START
    return max(scores, key=scores.__getitem__, default=WESTERN)
