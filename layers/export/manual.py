"""The layer manual, made from the docstrings and fields of the declarations."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from layers.base import KINDS, Layer
from layers.errors import listing
from layers.options import Options, as_written

WIDTH = 100

INTRODUCTION = """\
# Layers

<!-- Generated from the layer declarations by `python -m layers.export.manual > docs/layers.md`. -->

A network is a list of layers under `network.layers`. Write each as a mapping, `{type: dense, units: 64}`, or
as a bare type, `relu`, which takes the defaults. `stackfit layers TYPE` prints one entry of this page.

Shapes and axes leave out the batch. Images are `(channels, height, width)` and sequences `(time, features)`.
Where an option takes a height and a width, one number serves for both.

Every layer takes these options:"""


class Option(NamedTuple):
    name: str
    default: str
    """The default in run-file notation, or `required`. Empty if `meaning` explains the default instead."""
    meaning: str


def summary(kind: type[Layer]) -> str:
    """The first paragraph of the kind's docstring."""
    return next(iter(_paragraphs(kind)), "")


def as_text(kind: type[Layer]) -> str:
    """Format the manual's entry for one layer kind as plain text for a terminal."""
    parts = [kind.type_name, *(textwrap.fill(paragraph, WIDTH) for paragraph in _paragraphs(kind))]
    lines = []
    for name, default, meaning in _own_options(kind):
        lines.append(f"  {name} ({default})" if default else f"  {name}")
        lines += textwrap.wrap(meaning, WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    if lines:
        parts.append("\n".join(["Options, with their defaults:", *lines]))
    return "\n\n".join([*parts, f"Every layer also takes {listing(Layer.option_names())}."])


def as_markdown() -> str:
    """Format the manual of all built-in layer kinds as a Markdown page."""
    kinds = {name: kind for name, kind in KINDS.items() if KINDS.is_built_in(kind)}
    index = ", ".join(f"[`{name}`](#{name})" for name in kinds)
    parts = [INTRODUCTION, _table(_options(Layer.model_fields)), f"The types are {index}."]
    for name, kind in kinds.items():
        parts += [f"## {name}", *_paragraphs(kind)]
        if options := _own_options(kind):
            parts.append(_table(options))
    return "\n\n".join(parts) + "\n"


def _paragraphs(kind: type[Layer]) -> list[str]:
    return [" ".join(part.split()) for part in inspect.cleandoc(kind.__doc__ or "").split("\n\n") if part]


def _own_options(kind: type[Layer]) -> list[Option]:
    own = {name: field for name, field in kind.model_fields.items() if name not in Layer.model_fields}
    return sorted(_options(own), key=lambda option: option.default != "required")


def _options(fields: Mapping[str, FieldInfo]) -> list[Option]:
    return [Option(field.alias or name, _default(field), _meaning(field)) for name, field in fields.items()]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default is None or isinstance(default, Options) else as_written(default)


def _meaning(field: FieldInfo) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return " ".join((field.description or "").split()) + (f" One of {listing(choices)}." if choices else "")


def _table(options: list[Option]) -> str:
    rows = [
        (f"`{name}`", default if default in ("", "required") else f"`{default}`", meaning.replace("|", r"\|"))
        for name, default, meaning in options
    ]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [("Option", "Default", "Meaning"), ("---",) * 3, *rows]
    )


if __name__ == "__main__":
    print(as_markdown(), end="")
