"""Failed and interrupted work. Mistakes in the user's input are in `layers.errors`."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from layers.errors import InputError, NonFiniteError
from layers.user_code.failures import explain_failure

ALLOCATION_FAILED = re.compile(
    r"out of memory|not enough memory|(can't|cannot|failed to) allocate memory|bad_alloc|ALLOC_FAILED",
    re.IGNORECASE,
)
"""Matches the text by which torch, CUDA's libraries and ONNX Runtime say that memory ran out."""


class RunError(Exception):
    """A failure that is not a mistake in the input, such as a full disk, with its remedy. The exit status is 1."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n  fix: {self.fix}"


class Interrupted(BaseException):
    """A signal stopped the work, which has been saved. The exit status is 128 plus the signal's number."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


@contextmanager
def explain_memory_failures() -> Iterator[None]:
    """Turn each library's way of running out of memory into a `RunError` that says what to lower."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        if not isinstance(error, MemoryError) and not ALLOCATION_FAILED.search(str(error)):
            raise
        smaller = "lower `train.batch_size`, `data.image.size` or the layers' sizes"
        if re.search("CUDA|CUBLAS|CUDNN", str(error)):
            raise RunError(
                "the GPU ran out of memory", f"{smaller}, or use `train.accelerator=cpu`"
            ) from None
        raise RunError(
            "the machine ran out of memory", f"{smaller}, or use fewer rows or `sweep.workers`"
        ) from None


@contextmanager
def blame_own_code() -> Iterator[None]:
    """Turn an exception from the user's code into a `RunError` with its traceback, and the key that named it."""
    try:
        yield
    except (InputError, RunError, NonFiniteError):
        raise
    except Exception as error:
        if (text := explain_failure(error)) is None:
            raise
        raise RunError(text, "correct that code, or its arguments") from None


def raise_on_sigterm() -> None:
    """Make SIGTERM raise `Interrupted`, so that like Ctrl-C it unwinds the stack and runs every `finally`."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Interrupted(number)

    signal.signal(signal.SIGTERM, interrupt)
