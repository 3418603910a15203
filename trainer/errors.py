"""How a command can end other than by a mistake in its input, for which see `layers.errors`."""

import signal
from types import FrameType


class RunError(Exception):
    """The work failed for a reason that the message explains. The exit status is 1."""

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


def raise_on_sigterm() -> None:
    """So that SIGTERM, like Ctrl-C, unwinds the stack and lets every `finally` run."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Interrupted(number)

    signal.signal(signal.SIGTERM, interrupt)
