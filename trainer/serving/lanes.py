"""Scheduling requests on three threads (lanes) by their size, so that small ones never queue behind large ones.

A size estimates the cost of work as the bytes of memory that it fills. One core fills about 1 GB a second.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

CEILINGS = (8 << 20, 256 << 20, math.inf)
"""The largest request that each worker thread (lane) accepts, in estimated bytes, from the quickest to the slowest."""
MOST_AT_ONCE = 64
OVERTAKING_RATIO = 4
"""A running request pauses only for one that is at least this many times smaller, so few are half done at once."""
PATIENCE_PER_BYTE = 1e-7
"""How many seconds later a smaller request may arrive and still go first, for each byte by which it is smaller."""
LONGEST_PAUSE = 1.0


class Abandoned(BaseException):
    """Raised to stop work that nobody waits for any more."""


class Outgrown(BaseException):
    """Raised when work has proved too large for its lane, and must start again in another."""


@dataclass(eq=False, kw_only=True)
class Work:
    """A unit of work, such as a request, that is queued on a worker thread (a lane)."""

    size: float
    """The bytes of memory that the work will fill, as far as that is known yet."""
    arrival: float = field(default_factory=time.monotonic)
    is_abandoned: bool = False


W = TypeVar("W", bound=Work)


class Lane(Generic[W]):
    """A thread, and the work that waits for it. Only that thread may call `check` and `let_smaller_pass`."""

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
        """Call this between steps of `work`, to stop it if needed and to let the quicker lanes run.

        `size` is a new estimate of the work. Raises `Outgrown` if the work is now too large for this lane, and
        `Abandoned` if nobody waits for it. Threads share the GIL, so this thread sleeps while quicker lanes are busy,
        for at most as long as it has just run.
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
        """Do any far smaller work that waits in this lane. Call it between slices, when `work` holds little memory."""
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
        """Take the next waiting work whose size is at most `largest`. The quickest lane takes several, as one batch."""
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
    """Three worker threads (lanes) with rising size limits. Work goes to the first whose limit it fits."""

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
