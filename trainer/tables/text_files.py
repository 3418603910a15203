"""Turning a file's bytes into text."""

import gzip
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self, cast

from charset_normalizer import from_bytes

from layers.errors import InputError
from trainer.tables import progress

SAMPLE_BYTES = 1 << 20
UNICODE = ["utf_8", "utf_16", "utf_32"]
WESTERN = "cp1252"
OTHER_CODE_PAGES = [
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp1256",
    "cp932",
    "cp949",
    "gb18030",
    "big5",
]
"""Those of Windows, from which a message suggests one."""

ACCENTED_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]*+[^\0-\x7f\xa0][^\0-@\[-`{-\x7f\xa0]*")
GARBLED_WORD = re.compile(
    r"""
    ^(?!(.)\1*$)[^A-Za-z]{2}$ | (?!€)[^A-Za-z]{3}  # äà, Êàçàíü: a script with no Latin letters
    | [^\W\d][¡-©¬-±³¶¹¼-¿][^\W\d] | ^[£¯][^\W\d]{2}  # Wroc³aw, £ódź: a letter that became a sign
    | [ðþýÝÞ] | [ìù][a-z]  # Muðla, mìsto: letters that are rare in the West
    """,
    re.VERBOSE,
)
"""What text in another code page looks like when it is read as Windows-1252."""
GARBLED_SHARE = 0.2


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def open(cls, path: Path, code_page: str | None) -> Self:
        """Unicode identifies itself. Any other text is in `code_page`, or else it must be Western."""
        sample = _telling_sample(path)
        if not sample:
            return cls(path, code_page or "utf_8")
        # With no threshold: a table has too little prose to rank encodings by how natural its text looks.
        matches = from_bytes(sample, cp_isolation=UNICODE, threshold=math.inf, preemptive_behaviour=False)
        if matches:
            return cls(path, matches[0].encoding)
        if not code_page:
            _require_western(sample, path)
        return cls(path, code_page or WESTERN)

    def blocks(self, characters: int) -> Iterator[str]:
        """Yield runs of whole lines, with a line feed for every kind of line end. None is much shorter."""
        size = max(self.path.stat().st_size, 1)
        try:
            with _opened(self.path) as (file, content):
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


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """The file itself, and its uncompressed content."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.open(file) as content:
                yield file, cast(BinaryIO, content)
        else:
            yield file, file


def _telling_sample(path: Path) -> bytes:
    """The first stretch of the file that is not plain ASCII, if there is one."""
    with _opened(path) as (_, content):
        while sample := bytearray(content.read(SAMPLE_BYTES)):
            if not sample.isascii():
                # Never stop inside a character.
                while not sample[-4:].isascii() and (more := content.read(4)):
                    sample += more
                return bytes(sample)
    return b""


def _require_western(sample: bytes, path: Path) -> None:
    """Nearly any bytes can be decoded as Windows-1252, so success proves nothing."""
    words = dict.fromkeys(ACCENTED_WORD.findall(sample.decode(WESTERN, "replace")))
    garbled = [word for word in words if GARBLED_WORD.search(word)]
    if len(garbled) > GARBLED_SHARE * len(words):
        likeliest = from_bytes(sample, cp_isolation=OTHER_CODE_PAGES).best()
        raise InputError(
            f"this is not UTF-8, and as Western text it has words such as {garbled[0][:30]!r}",
            fix="save it as UTF-8, or name its code page in `data.format.encoding`; "
            f"it may be `{likeliest.encoding if likeliest else WESTERN}`",
            place=str(path),
        )
