"""The error responses with which the server refuses a request."""

from typing import NamedTuple

BAD_REQUEST, TIMED_OUT, TOO_LARGE, UNPROCESSABLE, BUSY, UNAVAILABLE = 400, 408, 413, 422, 429, 503
FAULTS_SHOWN = 20


class Fault(NamedTuple):
    """One thing that is wrong with a request, and where."""

    message: str
    record: int | None = None
    """The index of the record at fault, from 0."""
    field: str | None = None


class Refusal(Exception):
    """An HTTP status, and the faults that its answer lists."""

    def __init__(self, status: int, *faults: Fault) -> None:
        super().__init__(status, *faults)
        self.status = status
        self.faults = faults
