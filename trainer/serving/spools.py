"""Buffers (spools) for request bodies and responses: in memory if small, and otherwise in temporary files."""

import threading
from tempfile import SpooledTemporaryFile
from typing import Self

from trainer.serving.refusals import BUSY, TOO_LARGE, Fault, Refusal

IN_MEMORY_BYTES = 1 << 16


class Room:
    """The disk space, in bytes, that the temporary files of all request bodies and responses share."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.used = 0
        self.lock = threading.Lock()


class Spool:
    """A body or an answer, kept in memory if small and else in a temporary file.

    One thread may close it while another writes, and that write then raises `ValueError`.
    """

    def __init__(self, room: Room) -> None:
        self.size = 0
        self._room = room
        self._taken = 0
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._room.lock:
            self._file.close()
            self._room.used -= self._taken

    def write(self, part: bytes) -> None:
        """Append bytes, or raise `Refusal` if the shared disk space is used up.

        A small buffer stays in memory and takes none of that space, so large requests cannot crowd it out.
        """
        room, size = self._room, self.size + len(part)
        needed = size - self._taken if size > IN_MEMORY_BYTES else 0
        if size > room.size:
            problem = f"the answer would have over {room.size:,} bytes; send fewer records at a time"
            raise Refusal(TOO_LARGE, Fault(problem))
        with room.lock:
            if room.used + needed > room.size:
                raise Refusal(BUSY, Fault("too many large requests are waiting; send this one again later"))
            self._file.write(part)
            room.used += needed
            self.size, self._taken = size, self._taken + needed

    def read(self, start: int = 0, count: int = -1) -> bytes:
        self._file.seek(start)
        return self._file.read(count)
