"""The HTTP side: routes, limits, and the OpenAPI page of one model."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from trainer.serving.records import BadRecords, Fault
from trainer.serving.service import Service

MOST_RECORDS = 10_000
FAULTS_SHOWN = 20
TOO_LARGE, UNPROCESSABLE = 413, 422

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


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.response = _refusal(status, [Fault(None, None, message)])


def create_app(service: Service, max_body: int) -> FastAPI:
    """`max_body` is in bytes."""
    targets = list(service.model.network.graph.targets)
    app = FastAPI(title=f"stackfit: {', '.join(targets)}", version=version("stackfit"), redoc_url=None)

    @app.get("/health", summary="Whether the model is ready")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "targets": targets}

    @app.post("/predict", summary="Predict a list of records", openapi_extra=_described(service, max_body))
    async def predict(request: Request) -> Response:
        try:
            records = _records(await _body(request, max_body))
            answers = await service.predict(records) if records else []
        except _Refused as refused:
            return refused.response
        except BadRecords as bad:
            return _refusal(UNPROCESSABLE, bad.faults)
        return Response(to_json(answers, inf_nan_mode="null"), media_type="application/json")

    return app


async def _body(request: Request, most: int) -> bytes:
    """A body that is too large is not read to its end."""
    too_large, body = _Refused(TOO_LARGE, f"a request may have at most {most:,} bytes"), bytearray()
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > most:
        raise too_large
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise too_large
    except ClientDisconnect:
        raise _Refused(UNPROCESSABLE, "the body is cut short") from None
    return bytes(body)


def _records(body: bytes) -> list[object]:
    try:  # this parser stops at 200 levels of nesting
        records = from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise _Refused(UNPROCESSABLE, f"the body is not JSON of at most 200 levels: {error}") from None
    if not isinstance(records, list):
        raise _Refused(UNPROCESSABLE, "the body must be a list of records, also for one")
    if len(records) > MOST_RECORDS:
        raise _Refused(TOO_LARGE, f"a request may have at most {MOST_RECORDS:,} records")
    return records


def _refusal(status: int, faults: Sequence[Fault]) -> Response:
    def described(fault: Fault) -> dict[str, Any]:
        place = [each for each in (fault.record, fault.field) if each is not None]
        return {"record": fault.record, "field": fault.field, "loc": ["body", *place], "msg": fault.message}

    return JSONResponse({"detail": list(map(described, faults[:FAULTS_SHOWN]))}, status)


def _described(service: Service, max_body: int) -> dict[str, Any]:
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
    return {
        "requestBody": {
            "required": True,
            **as_json({"type": "array", "items": record, "maxItems": MOST_RECORDS}),
        },
        "responses": {
            "200": {
                "description": "The columns of `stackfit predict`.",
                **as_json({"type": "array", "items": answer}),
            },
            str(TOO_LARGE): {
                "description": f"Over {max_body:,} bytes or {MOST_RECORDS:,} records.",
                **as_json(FAULTS),
            },
            str(UNPROCESSABLE): {"description": "A record cannot be read.", **as_json(FAULTS)},
        },
    }
