"""Whose turn it is. Work goes to one of three threads by its size, so that small work never queues behind large.

A size is in bytes of memory to fill, of which a core does about a thousand million in a second.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

CEILINGS = (8 << 20, 256 << 20, math.inf)
MOST_AT_ONCE = 64
OVERTAKING_RATIO = 4
"""Work is interrupted only for work that is this many times smaller, so little is ever half done."""
PATIENCE_PER_BYTE = 1e-7
"""The seconds for which work lets smaller work go first in the queue, for each byte by which it is larger."""
LONGEST_PAUSE = 1.0


class Abandoned(BaseException):
    """Nobody waits for this work any more."""


class Outgrown(BaseException):
    """The work has proved too large for its lane, and must start again in another."""


@dataclass(eq=False, kw_only=True)
class Work:
    size: float
    """As far as it is known yet."""
    arrival: float = field(default_factory=time.monotonic)
    is_abandoned: bool = False


W = TypeVar("W", bound=Work)


class Lane(Generic[W]):
    """A thread, and the work that waits for it. The methods that take work in progress are for that thread."""

    def __init__(
        self, ceiling: float, quicker: Sequence["Lane[W]"], do: Callable[["Lane[W]", list[W]], None]
    ) -> None:
        self.ceiling = ceiling
        self.is_idle = threading.Event()
        self.is_idle.set()
        self._quicker = quicker
        self._do = do
        self._waiting: list[W] = []
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1)
        self._resumed = 0.0

    @property
    def is_quickest(self) -> bool:
        return not self._quicker

    def add(self, work: W) -> None:
        with self._lock:
            self._waiting.append(work)
            if self.is_idle.is_set():
                self.is_idle.clear()
                self._thread.submit(self._drain)

    def check(self, work: W, size: float = 0) -> None:
        """Between any two steps: stop if the work is abandoned or has outgrown this lane, and give way.

        Threads share the interpreter, so this one rests while quicker ones have work, for as long as it has run.
        """
        work.size = max(work.size, size)
        if work.size > self.ceiling:
            raise Outgrown
        now = time.monotonic()
        end = now + min(now - self._resumed, LONGEST_PAUSE)
        for lane in self._quicker:
            lane.is_idle.wait(end - time.monotonic())
        self._resumed = time.monotonic()
        if work.is_abandoned:
            raise Abandoned

    def let_smaller_pass(self, work: W) -> None:
        """Between two slices, when the work holds little memory: do the far smaller work that waits here."""
        while not work.is_abandoned:
            with self._lock:
                taken = self._take(work.size / OVERTAKING_RATIO)
            if not taken:
                return
            self._do(self, taken)

    def _drain(self) -> None:
        self._resumed = time.monotonic()
        while True:
            with self._lock:
                if not (taken := self._take(math.inf)):
                    self.is_idle.set()
                    return
            self._do(self, taken)

    def _take(self, largest: float) -> list[W]:
        """The next work of at most that size. The quickest lane takes several, to be done as one batch."""
        self._waiting.sort(key=lambda work: work.arrival + PATIENCE_PER_BYTE * work.size)
        taken: list[W] = []
        room = self.ceiling
        for work in self._waiting:
            if len(taken) == (MOST_AT_ONCE if self.is_quickest else 1) or work.size > room:
                break
            if work.size <= largest:
                taken.append(work)
                room -= work.size
        self._waiting = [work for work in self._waiting if work not in taken]
        return taken


class Lanes(Generic[W]):
    def __init__(self, do: Callable[[Lane[W], list[W]], None]) -> None:
        """`do` is called on a lane's thread, and must not raise."""
        self._lanes: list[Lane[W]] = []
        for ceiling in CEILINGS:
            self._lanes.append(Lane(ceiling, tuple(self._lanes), do))

    def add(self, work: W) -> None:
        next(lane for lane in self._lanes if work.size <= lane.ceiling).add(work)

    def wait_until_idle(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        return all(lane.is_idle.wait(end - time.monotonic()) for lane in self._lanes)
