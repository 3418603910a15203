"""The fields of a request's records: which JSON values each takes, and how the OpenAPI page describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainer.data.column_types import Category, ColumnType, File
from trainer.dataset.loading import RecordLayout

SCALARS = ["string", "number", "boolean", "null"]


@dataclass(frozen=True)
class RecordField:
    """One field that a request's records have."""

    name: str
    column: ColumnType | None
    """The type of the field's column, or `None` for an array, which no cell of a table could hold."""
    meaning: str
    """A description of how the model interprets the field, for the OpenAPI page and for error responses."""
    is_required: bool = True
    examples: tuple[object, ...] = ()

    @property
    def is_media(self) -> bool:
        return isinstance(self.column, File)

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


def list_record_fields(layout: RecordLayout, treatments: Mapping[str, str]) -> list[RecordField]:
    return [
        RecordField(
            name,
            kind,
            treatments.get(name, "given back" if name in layout.optional else "text"),
            name not in layout.optional,
            _choose_examples(kind),
        )
        for name, kind in layout.types.items()
    ]


def _choose_examples(kind: ColumnType | None) -> tuple[object, ...]:
    if isinstance(kind, Category):
        return tuple(kind.spellings[:10])
    return {"number": (1.5,), "date": ("2030-01-31",)}.get(kind.type, ()) if kind else ()


def json_type(value: object) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")
