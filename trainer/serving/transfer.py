"""Receiving bodies and sending answers, for clients that may stall or leave."""

import asyncio
import json
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from trainer.serving.refusals import BUSY, FAULTS_SHOWN, TIMED_OUT, TOO_LARGE, UNPROCESSABLE, Fault, Refusal
from trainer.serving.spools import IN_MEMORY_BYTES, Spool

STALL_SECONDS = 15
TRANSFER_SECONDS = 300
"""The longest that a whole body or answer may take, however steadily it trickles."""
NOTES_HEADER = "Stackfit-Notes"
NOTES_BYTES = 3500
"""The most bytes of notes in a response's header. By default, nginx takes 4,096 bytes of headers."""
MESSAGE_CHARACTERS = 1000
STATUS_HEADERS = {TIMED_OUT: {"Connection": "close"}, BUSY: {"Retry-After": str(STALL_SECONDS)}}

T = TypeVar("T")


async def _await_in_time(step: Awaitable[T], start: float) -> T:
    """Await one step of a transfer that began at `start`. Raise `TimeoutError` if it stalls or the transfer's time is
    up.
    """
    async with asyncio.timeout(min(STALL_SECONDS, start + TRANSFER_SECONDS - time.monotonic())):
        return await step


async def receive_body(request: Request, body: Spool, most: int) -> None:
    """Receive a request's body into a spool. One of over `most` bytes is refused without being read to its end."""
    too_large = Fault(f"a request may have at most {most:,} bytes")
    stated, start = request.headers.get("content-length", ""), time.monotonic()
    if stated.isdecimal() and int(stated) > most:
        raise Refusal(TOO_LARGE, too_large)
    while True:
        try:
            message = await _await_in_time(request.receive(), start)
        except TimeoutError:
            problem = f"the body stalled for {STALL_SECONDS} seconds, or took over {TRANSFER_SECONDS} in all"
            raise Refusal(TIMED_OUT, Fault(problem)) from None
        if message["type"] == "http.disconnect":
            raise Refusal(UNPROCESSABLE, Fault("the body is cut short"))
        if body.size + len(part := message.get("body", b"")) > most:
            raise Refusal(TOO_LARGE, too_large)
        body.write(part)
        if not message.get("more_body"):
            return


class SpooledResponse(Response):
    """Sends an answer piece by piece, and closes its spool. A client that stops reading is dropped."""

    media_type = "application/json"

    def __init__(self, answer: Spool, notes: Sequence[str]) -> None:
        headers = {"Content-Length": str(answer.size)} | ({NOTES_HEADER: _as_header(notes)} if notes else {})
        super().__init__(headers=headers)
        self.answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()
        with self.answer as answer, suppress(TimeoutError):
            await _await_in_time(
                send({"type": "http.response.start", "status": 200, "headers": self.raw_headers}), start
            )
            for place in range(0, answer.size, IN_MEMORY_BYTES):
                part, has_more = answer.read(place, IN_MEMORY_BYTES), place + IN_MEMORY_BYTES < answer.size
                await _await_in_time(
                    send({"type": "http.response.body", "body": part, "more_body": has_more}), start
                )
                if has_more:
                    # Sending to a quick client never waits, and would hold up the others.
                    await asyncio.sleep(0)


def _as_header(notes: Sequence[str]) -> str:
    """The notes as a JSON list in ASCII, cut down to as many as fit in a header."""
    shown, room = [], NOTES_BYTES
    for note in notes:
        if (size := len(json.dumps(note)) + 2) <= room:
            shown.append(note)
            room -= size
    more = [f"and {len(notes) - len(shown):,} more"] if len(shown) < len(notes) else []
    return json.dumps([*shown, *more])


def make_refusal_response(refusal: Refusal) -> Response:
    def describe(fault: Fault) -> dict[str, Any]:
        place = [each for each in (fault.record, fault.field) if each is not None]
        message = fault.message[:MESSAGE_CHARACTERS]
        return {"record": fault.record, "field": fault.field, "loc": ["body", *place], "msg": message}

    detail = list(map(describe, refusal.faults[:FAULTS_SHOWN]))
    return JSONResponse({"detail": detail}, refusal.status, STATUS_HEADERS.get(refusal.status))
