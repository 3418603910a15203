"""What the encoders of inputs and of targets share: a registered kind, and a form that checkpoints store."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

from pydantic import PlainValidator

from layers.discovery import Registry
from layers.errors import InputError, filed_under
from layers.options import Options
from trainer.data import fingerprints
from trainer.data.rows import Array, Rows, TrainingField


class Encoder(Options):
    """Turns fields into arrays.

    An encoder is fitted on training rows, stored in checkpoints, and applied to any rows.
    """

    kind: ClassVar[str]
    own_types: ClassVar[Mapping[str, str]] = {}
    """The names that this kind adds to `data.types`, each with the column type in which such cells are read."""
    is_fallback: ClassVar[bool] = False
    """Whether this kind gets a field only when no other kind recognises the field."""

    name: str

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        """Whether this kind of encoder takes the field. By default, whether the field's type is among `own_types`."""
        return field.type in cls.own_types

    @classmethod
    def fingerprints(cls, rows: Rows, name: str) -> Array:
        """Hash the field `name` of each sample to a uint64, such that equal values have equal hashes."""
        return fingerprints.fingerprints(rows, name)

    def decoded_bytes(self, rows: Rows) -> Array | int:
        """Estimate from their headers how much memory each row's files take while they are decoded or written.

        A small file can hold a huge picture or hours of silence, so `serve` asks this before it does the work.
        """
        return 0

    def declared_type(self) -> str | None:
        """Return the entry of `data.types` that selects this kind, or `None` if the column's own type does."""
        return next(iter(self.own_types), None)

    @classmethod
    def parse(cls, values: object) -> Self:
        if isinstance(values, dict):
            values = {name: value for name, value in values.items() if name != "type"}
        return super().parse(values)

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.kind} | super().to_dict()


E = TypeVar("E", bound=Encoder)


def kind_for(field: TrainingField, kinds: Registry[E]) -> type[E] | None:
    """Find the first kind of encoder that recognises a field. Those of plug-ins are asked first, and fallbacks last."""
    ordered = sorted(kinds.values(), key=lambda kind: (kind.is_fallback, kinds.is_built_in(kind)))
    return next((kind for kind in ordered if kind.recognises(field)), None)


def stored_as_one_of(kinds: Registry[E]) -> PlainValidator:
    """Make a pydantic validator that parses a stored encoder with the registered class that its `type` names."""

    def validate(stored: object) -> object:
        if isinstance(stored, Encoder):
            return stored
        if not isinstance(stored, dict):
            raise InputError(f"this is no {kinds.noun}", fix="use another copy")
        with filed_under("type"):
            kind = kinds.called(str(stored.get("type")))
        return kind.parse(stored)

    return PlainValidator(validate)
