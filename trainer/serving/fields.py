"""The fields of a request's records: which JSON values each takes, and how the OpenAPI page describes it."""

from dataclasses import dataclass
from typing import Any

from trainer.data.column_types import ColumnType, Text
from trainer.inference.model import Model

MEDIA = ("image", "audio")
SCALARS = ["string", "number", "boolean", "null"]


@dataclass(frozen=True)
class RecordField:
    name: str
    column: ColumnType | None
    """`None` for an array, which no cell of a table could hold."""
    meaning: str
    is_required: bool = True
    examples: tuple[object, ...] = ()

    @property
    def is_media(self) -> bool:
        return self.column is not None and self.column.type in MEDIA

    @property
    def takes_lists(self) -> bool:
        return self.column is None or self.column.type in ("tokens", "vector")

    @property
    def json_types(self) -> list[str]:
        if self.column is None:
            return ["array"]
        if self.is_media:
            return ["string"]
        if self.takes_lists:
            return ["array", "string", "null"]
        return ["number", "string", "null"] if self.column.type == "number" else SCALARS

    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": self.json_types, "description": self.meaning}
        if self.is_media:
            schema |= {
                "contentEncoding": "base64",
                "description": f"{self.meaning}; the file's content, in base64",
            }
        if self.takes_lists:
            schema["items"] = {"type": ["number", "array"] if self.column is None else SCALARS}
        return schema | ({"examples": list(self.examples)} if self.examples else {})


def record_fields(model: Model) -> list[RecordField]:
    encoding, data = model.encoding, model.config.data
    types: dict[str, ColumnType | None] = dict(model.loader.record_types(encoding))
    optional: set[str] = set()
    if data.forecast:  # the rows of the horizon lack most
        optional = types.keys() - {data.forecast.time, data.forecast.id}
    if data.sequence:
        types[data.sequence.id] = Text()
    if model.loader.has_sample_in_each_row:
        types |= {
            name: None
            for name in encoding.input_fields
            if name not in types and name not in encoding.combined
        }
        if (id_column := encoding.id_column(data)) and id_column not in types:
            types[id_column], optional = Text(), {id_column}
    treatments = encoding.treatments()
    return [
        RecordField(
            name,
            kind,
            treatments.get(name, "given back" if name in optional else "text"),
            name not in optional,
            _examples(kind),
        )
        for name, kind in types.items()
    ]


def _examples(kind: ColumnType | None) -> tuple[object, ...]:
    if kind is not None and kind.type == "category":
        return tuple(kind.spellings[:10])
    return {"number": (1.5,), "date": ("2030-01-31",)}.get(kind.type, ()) if kind else ()


def json_type(value: object) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")
