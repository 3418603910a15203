"""A hook through which a front end can follow the reading of tables."""

from collections.abc import Iterator
from contextlib import contextmanager


class ReadingListener:
    """Receives the progress of reading a table. The methods do nothing until a subclass overrides them."""

    def start(self, source: str) -> None:
        """Called when the reading of `source` begins."""

    def advance(self, share: float) -> None:
        """Called, from any thread, with the share of the current file that has been read."""

    def stop(self) -> None:
        """Called when reading ends. It may also be called when none has begun."""


_listeners = [ReadingListener()]


@contextmanager
def report_progress_to(listener: ReadingListener) -> Iterator[None]:
    """Send the progress of all reading in a `with` block to `listener`, in place of the current listener."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop().stop()


@contextmanager
def track_reading(source: str) -> Iterator[None]:
    listener = _listeners[-1]
    listener.start(source)
    try:
        yield
    finally:
        listener.stop()


def advance(share: float) -> None:
    _listeners[-1].advance(share)
