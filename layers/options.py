"""Validated options: the base of every layer and config section, and the wording of their mistakes."""

import math
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, ErrorDetails

from layers.errors import InputError, Key, Mistake, filed_under, listing, nearest, suggestion

T = TypeVar("T")

SWITCH_WORDS = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class AlsoWritten:
    """An annotation that adds a setting's short form to the JSON Schema.

    `form` takes the schema of the full form, and returns that of the short form.
    """

    form: Callable[[JsonSchemaValue], JsonSchemaValue]

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        full = handler(core)
        return {"anyOf": [full, self.form(handler.resolve_ref_schema(full))]}


def _as_name(value: object) -> object:
    """Turn a number into text, since YAML reads a column or a label such as `2020` as a number."""
    return str(value) if type(value) in (int, float) else value


def _as_list(value: object) -> object:
    if isinstance(value, tuple):
        return list(value)
    return value if isinstance(value, list) else [value]


def _expand_switch(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    return value


Name = Annotated[
    str, BeforeValidator(_as_name), Field(min_length=1), AlsoWritten(lambda _: {"type": "number"})
]
OneOrMore = Annotated[list[T], BeforeValidator(_as_list), AlsoWritten(lambda full: full["items"])]
"""A list option. A single item may be written without the list around it."""
OrSwitch = Annotated[T | None, BeforeValidator(_expand_switch), AlsoWritten(lambda _: {"type": "boolean"})]
"""A section that may also be written as `true`, for its defaults, or as `false`, to leave it out."""
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Mark:
    """A tag in a setting's type annotation. `Options.marked` finds all the settings that carry a given tag."""

    meaning: str


DEFINES_PROBLEM = Mark("scores that were measured under different values of it cannot be compared")


class Options(BaseModel):
    """Immutable settings that refuse unknown keys and never coerce one type into another."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _read_switch_words(cls, values: object) -> object:
        """Read `yes`, `no`, `on` and `off` as booleans for boolean options.

        Elsewhere they stay text, such as a name.
        """
        if not isinstance(values, dict):
            return values
        fields = cls.model_fields
        switches = [name for name in fields.keys() & values if fields[name].annotation in (bool, bool | None)]
        return values | {name: SWITCH_WORDS.get(str(values[name]).lower(), values[name]) for name in switches}

    @classmethod
    def parse(cls, values: object) -> Self:
        """Validate `values`, raising an `InputError` that holds every mistake in them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            causes = _drop_echoes(cls, error.errors())
            raise InputError.of(m for details in causes for m in _explain(cls, details)) from None

    def to_dict(self) -> dict[str, Any]:
        """Every option, defaults included, as plain data that `parse` takes back."""
        return self.model_dump()

    def clone(self, **changes: object) -> Self:
        """A validated copy with some options changed."""
        return self.parse(self.to_dict() | changes)

    @classmethod
    def option_fields(cls) -> dict[str, FieldInfo]:
        """Each option's declaration, by the name of its attribute."""
        return cls.model_fields

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.option_fields().items()]

    def marked(self, mark: Mark) -> dict[str, Any]:
        """The values of the options that carry a mark, here and in the sections below, by their dotted keys."""
        found = {}
        for name, field in self.option_fields().items():
            value = getattr(self, name, field.default)
            if mark in field.metadata:
                found[name] = value
            elif isinstance(value, Options):
                found |= {f"{name}.{key}": each for key, each in value.marked(mark).items()}
        return found


def chosen_by_type(union: Any, own: type[Options]) -> PlainValidator:
    """Make a validator for a union of `Options` classes, which picks the class by the mapping's `type`.

    Without a `type` it picks the first class. For a mapping with `_target_` it picks `own`.
    """
    built_in = [member for member in typing.get_args(union) if member is not own]
    members = {member.model_fields["type"].default: member for member in built_in}

    def validate(values: object) -> object:
        if isinstance(values, Options):
            return values
        if not isinstance(values, dict):
            raise ValueError("write `key: value` pairs under it")
        if "_target_" in values:
            if "type" in values:
                problem = f"both `{values['type']}` and a `_target_` are chosen"
                raise InputError(problem, fix="keep one of them", key=("_target_",))
            return own.parse(values)
        name = str(values.get("type", next(iter(members))))
        if name not in members:
            raise InputError(f"unknown type `{name}`", fix=suggestion(name, members), key=("type",))
        with filed_under(subject=name):
            return members[name].parse(values)

    return PlainValidator(validate, json_schema_input_type=union)


AS_DICT = PlainSerializer(lambda options: options.to_dict())


def _drop_echoes(root: type[Options], errors: list[ErrorDetails]) -> list[ErrorDetails]:
    """Drop the error that a required option is missing when it is only misspelt, which is reported already."""
    unknown = [details["loc"] for details in errors if details["type"] == "extra_forbidden"]
    meant = {(*key[:-1], nearest(key[-1], _list_names_at(root, key[:-1]))) for key in unknown}
    return [details for details in errors if details["type"] != "missing" or details["loc"] not in meant]


def _explain(root: type[Options], details: ErrorDetails) -> Iterator[Mistake]:
    key, found, context = details["loc"], details["input"], details.get("ctx", {})
    name = ".".join(part for part in key if isinstance(part, str))
    if isinstance(raised := context.get("error"), InputError):
        yield from (Mistake(m.problem, m.fix, key + m.key) for m in raised.mistakes)
    elif details["type"] in ("extra_forbidden", "invalid_key"):
        yield Mistake(
            f"unknown option `{name or key[-1]}`",
            _suggest_remedy(key[-1], _list_names_at(root, key[:-1])),
            key,
        )
    elif details["type"] == "missing":
        yield Mistake(f"`{name}` is missing", f"add `{key[-1]}:` with a value", key)
    elif details["type"] == "literal_error":
        choices = [choice.strip(" '") for choice in context["expected"].replace(" or ", ",").split(",")]
        yield Mistake(f"`{name}` cannot be {found!r:.60}", f"use one of {listing(choices)}", key)
    elif details["type"] in ("model_type", "dict_type"):
        yield Mistake(f"`{name}` cannot be {found!r:.60}", "write `key: value` pairs under it", key)
    else:
        wanted = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        yield Mistake(f"`{name}` cannot be {found!r:.60}", wanted[0].lower() + wanted[1:], key)


def _suggest_remedy(unknown: str | int, known: list[str]) -> str:
    if ":" in str(unknown):
        return "put a space after the colon"
    if "." in str(unknown):
        return "nest the keys: dots separate them on the command line only"
    return suggestion(unknown, known)


def _list_names_at(model: type[Options], key: Key) -> list[str]:
    """The option names of the section that `key` leads to."""
    for part in key:
        if field := model.option_fields().get(str(part)):
            model = next(models_in(field.annotation), model)
    return model.option_names()


def models_in(annotation: object) -> Iterator[type[Options]]:
    if isinstance(annotation, type) and issubclass(annotation, Options):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def as_written(value: object) -> str:
    """A value in the notation of a run file.

    >>> as_written({"kernel": [3, 3], "bias": False, "time_constant": math.inf})
    '{kernel: [3, 3], bias: false, time_constant: .inf}'
    """
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float() if math.isinf(value):
            return ".inf" if value > 0 else "-.inf"
        case list() | tuple():
            return f"[{', '.join(map(as_written, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {as_written(item)}" for key, item in value.items()) + "}"
    return str(value)
