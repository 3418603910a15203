"""The HTTP side: the routes, and the OpenAPI page of one model."""

import asyncio
from collections.abc import Collection
from contextlib import ExitStack
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from trainer.serving.hosts import ANY_HOST, HostCheck
from trainer.serving.records import MOST_RECORDS
from trainer.serving.refusals import BUSY, TIMED_OUT, TOO_LARGE, UNAVAILABLE, UNPROCESSABLE, Fault, Refusal
from trainer.serving.service import Inquiry, Question, Service
from trainer.serving.spools import Room, Spool
from trainer.serving.transfer import NOTES_HEADER, SpooledResponse, make_refusal_response, receive_body

ROOM_BYTES = 768 << 20
"""The disk space for the bodies and answers that wait in temporary files. It grows to fit four of the largest bodies.
"""
WATCH_SECONDS = 0.1

FAULTS = {
    "type": "object",
    "required": ["detail"],
    "properties": {
        "detail": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "record": {"type": ["integer", "null"], "description": "its place in the list, from 0"},
                    "field": {"type": ["string", "null"]},
                    "loc": {"type": "array", "items": {"type": ["integer", "string"]}},
                    "msg": {"type": "string"},
                },
            },
        }
    },
}


def create_app(service: Service, max_body: int, hosts: Collection[str] = (ANY_HOST,)) -> FastAPI:
    """Make the web application. `max_body` is in bytes, and `hosts` are the names that a `Host` header may have."""
    targets = list(service.model.network.graph.targets)
    app = FastAPI(title=f"stackfit: {', '.join(targets)}", version=version("stackfit"), redoc_url=None)
    app.add_middleware(HostCheck, hosts=hosts)
    room = Room(max(ROOM_BYTES, 4 * max_body))

    @app.get("/health", summary="Whether the model is ready")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "targets": targets}

    @app.post(
        "/predict", summary="Predict a list of records", openapi_extra=_describe_predict(service, max_body)
    )
    async def predict(request: Request) -> Response:
        return await respond(request, None)

    @app.post(
        "/explain", summary="Explain a list of records", openapi_extra=_describe_explain(service, max_body)
    )
    async def explain(
        request: Request, target: str | None = None, label: Annotated[str | None, Query(alias="class")] = None
    ) -> Response:
        if unknown := sorted(request.query_params.keys() - {"target", "class"}):
            fault = Fault(f"there is no parameter `{unknown[0]:.40}`; use `target` and `class`")
            return make_refusal_response(Refusal(UNPROCESSABLE, fault))
        return await respond(request, Question(target, label))

    async def respond(request: Request, question: Question | None) -> Response:
        try:
            with Spool(room) as body, ExitStack() as until_answered:
                await receive_body(request, body, max_body)
                answer = until_answered.enter_context(Spool(room))
                notes = await _wait_for_notes(service.submit(body, answer, question), request)
                until_answered.pop_all()
            return SpooledResponse(answer, notes)
        except Refusal as refusal:
            return make_refusal_response(refusal)
        except OSError:
            return make_refusal_response(
                Refusal(UNAVAILABLE, Fault("the server has no disk space for this request"))
            )
        except asyncio.CancelledError:  # by uvicorn, when the time after a signal is up
            return make_refusal_response(Refusal(UNAVAILABLE, Fault("the server is stopping")))

    return app


async def _wait_for_notes(inquiry: Inquiry, request: Request) -> list[str]:
    """Wait until a request's response is complete, and give its notes (the warnings from predicting).

    If the wait ends early, as when the client disconnects, the work on the request is abandoned.
    """
    outcome = asyncio.wrap_future(inquiry.outcome)
    try:
        while not (await asyncio.wait([outcome], timeout=WATCH_SECONDS))[0]:
            if await request.is_disconnected():
                raise Refusal(TIMED_OUT, Fault("the client has left"))
    finally:
        inquiry.is_abandoned = True
        outcome.cancel()
    if isinstance(notes := outcome.result(), BaseException):
        raise notes
    return notes


def _describe_explain(service: Service, max_body: int) -> dict[str, Any]:
    """The OpenAPI description of `/explain`, which takes and refuses what `/predict` does."""
    description = _describe_predict(service, max_body)
    answer = description["responses"]["200"]
    answer["description"] = (
        "The columns of `stackfit explain`: `prediction`, `base`, and `why_COLUMN` for each column."
    )
    answer["content"]["application/json"]["schema"]["items"] = {"type": "object"}
    return description


def _describe_predict(service: Service, max_body: int) -> dict[str, Any]:
    """The OpenAPI description of `/predict` for the service's model."""

    def as_json(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    fields, targets = service.reader.fields, service.model.encoding.targets
    record = {
        "type": "object",
        "properties": {each.name: each.schema() for each in fields},
        "required": [each.name for each in fields if each.is_required],
    }
    answer = {
        "type": "object",
        "properties": {each.name: {"description": each.treatment()} for each in targets},
    }
    refusals = {
        TIMED_OUT: "The body stalled.",
        TOO_LARGE: f"Over {max_body:,} bytes or {MOST_RECORDS:,} records. Or, once decoded, over "
        f"{service.gauge.max_decoded:,} bytes in all or {service.gauge.max_at_once:,} in one sample.",
        UNPROCESSABLE: "A record cannot be read.",
        BUSY: "Too many large requests are waiting.",
        UNAVAILABLE: "The server is stopping, or lacks memory or disk space.",
    }
    body: dict[str, Any] = {"type": "array", "items": record, "maxItems": MOST_RECORDS}
    if service.reader.takes_future:
        parts = {"history": body, "future": body}
        planned = {
            "type": "object",
            "properties": parts,
            "required": list(parts),
            "additionalProperties": False,
        }
        body = {"oneOf": [body, planned]}
    return {
        "requestBody": {"required": True, **as_json(body)},
        "responses": {
            "200": {
                "description": "The columns of `stackfit predict`.",
                "headers": {
                    NOTES_HEADER: {
                        "description": "The notes of `stackfit predict` as a JSON list, if there are any.",
                        "schema": {"type": "string"},
                    }
                },
                **as_json({"type": "array", "items": answer}),
            },
            **{str(status): {"description": text, **as_json(FAULTS)} for status, text in refusals.items()},
        },
    }
