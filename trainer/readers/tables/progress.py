"""A hook through which a front end can follow the reading of tables."""

from collections.abc import Iterator
from contextlib import contextmanager


class ReadingListener:
    """Is told how reading goes. This one does nothing with it."""

    def start(self, source: str) -> None:
        """Reading begins."""

    def advance(self, share: float) -> None:
        """This share of the current file has been read. It may be called from any thread."""

    def stop(self) -> None:
        """Reading is over, if it had begun."""


_listeners = [ReadingListener()]


@contextmanager
def listening(listener: ReadingListener) -> Iterator[None]:
    """Tell `listener` of all reading in this block, in place of the one before."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop().stop()


@contextmanager
def reading(source: str) -> Iterator[None]:
    listener = _listeners[-1]
    listener.start(source)
    try:
        yield
    finally:
        listener.stop()


def advance(share: float) -> None:
    _listeners[-1].advance(share)
