"""Printing safely: standard output and error may be closed or full, and users' text may hold control characters."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from trainer.errors import RunError

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""Matches a character that moves the cursor, starts an escape sequence, or reverses the text after it."""


def escape_line(text: str) -> str:
    r"""Replace every control character, line ends included, with its visible escape.

    >>> print(escape_line("größe\x1b[2J\n"))
    größe\x1b[2J\n
    """
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def escape_text(text: str) -> str:
    """Replace every control character except line ends with its visible escape."""
    return "\n".join(map(escape_line, text.split("\n")))


def print_json(value: object) -> None:
    """Print a value as one line of JSON, in which no character can control the terminal."""
    text = json.dumps(value, ensure_ascii=False)
    print(CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


class TolerantStream(io.TextIOWrapper):
    """A text stream that stores its first write error instead of raising it, and discards all later output."""

    def __init__(self, buffer: BinaryIO, *, line_buffering: bool) -> None:
        # `init > run.yaml` must be UTF-8 in any locale.
        super().__init__(buffer, "utf-8", "backslashreplace", line_buffering=line_buffering)
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        with self._tolerate_failure():
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with self._tolerate_failure():
            super().flush()

    @contextmanager
    def _tolerate_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())


def tolerate_broken_streams() -> None:
    """Replace standard output and error so that no `print` can fail, whether in stackfit, a library or a plug-in."""
    sys.stdout, sys.stderr = _make_tolerant(sys.stdout), _make_tolerant(sys.stderr)


def _make_tolerant(stream: TextIO | None) -> TolerantStream:
    if stream is not None:
        return TolerantStream(stream.buffer, line_buffering=True)
    # The process was started without it. This also takes its descriptor, which a checkpoint would get otherwise.
    tolerant = TolerantStream(open(os.devnull, "wb"), line_buffering=False)  # noqa: PTH123, SIM115
    os.set_inheritable(tolerant.fileno(), True)
    tolerant.failure = OSError(0, "it is closed")
    return tolerant


def require_delivered() -> None:
    """Raise if anything printed to standard output was lost: `BrokenPipeError` if the reader left, or `RunError`."""
    sys.stdout.flush()
    failure = sys.stdout.failure if isinstance(sys.stdout, TolerantStream) else None
    if isinstance(failure, BrokenPipeError):
        raise failure
    if failure is not None:
        problem = f"cannot write to standard output: {failure.strerror}"
        raise RunError(problem, "send it elsewhere, or free some space")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {escape_line(record.getMessage())}", file=sys.stderr)


@contextmanager
def print_warnings_as_notes() -> Iterator[None]:
    """Within this block, print the warnings of the `stackfit` logger on standard error, each as a `note:`."""
    log, handler = logging.getLogger("stackfit"), _NoteHandler(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
