"""The `data.conll` section, which says that files are in a CoNLL format and which of their fields to use."""

from typing import Annotated

from pydantic import PlainValidator, PositiveInt

from layers.errors import listing
from layers.options import Options, OrSwitch
from trainer.config.data import DataExtension

UNIVERSAL_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
"""The names of CoNLL-U's fields, in their order."""


def _require_field(value: object) -> object:
    if isinstance(value, str) and value.lower() in UNIVERSAL_FIELDS:
        return value.lower()
    if value is None or (type(value) is int and value > 0):
        return value
    raise ValueError(f"give the number of a field, counting from 1, or one of {listing(UNIVERSAL_FIELDS)}")


FieldChoice = Annotated[
    int | str | None, PlainValidator(_require_field, json_schema_input_type=PositiveInt | str | None)
]


class ConllConfig(Options):
    """The fields of a CoNLL file to read, each as a number that counts from 1 or as a name of CoNLL-U."""

    tokens: FieldChoice = None
    """The field that holds the tokens. By default the first, or the second if the first numbers the tokens."""
    tags: FieldChoice = None
    """The field that holds the tags. By default the last, or `upos` in CoNLL-U."""


class ConllSettings(DataExtension):
    conll: OrSwitch[ConllConfig] = None
    """`true`, or the fields to use, for CoNLL files. Once it is set, their names need not end in `.conll`."""
