"""Rows that share a picture, a sound, a long text or an array, which a network could recognise and so score on."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from layers.errors import InputError, suggestion
from trainer.data.encoder import Encoder, kind_for
from trainer.data.media import MEDIA
from trainer.data.rows import Array, TrainingField
from trainer.dataset.families import FEW_COPIES, MANY_VALUES, family_codes, join_families
from trainer.inputs.base import INPUT_KINDS

LONG_TEXT = 20
"""Bytes. Shorter texts, such as "thank you", recur by themselves, in later data too."""
PLACEHOLDER_SHARE = 0.2
"""A value in more of the rows than this, such as a picture that says "no photo", identifies none of them."""


class SharedInputs(NamedTuple):
    names: list[str]
    families: Array
    """For each row, a code that it has in common with the rows that it is tied to."""


def find_shared_inputs(inputs: Mapping[str, TrainingField], named: list[str] | None) -> SharedInputs | None:
    """The ties through the fields that `data.split.keep_together` has `named`, or else through all that call for it."""
    for name in named or []:
        if name not in inputs:
            key = ("data", "split", "keep_together")
            raise InputError(f"there is no input `{name}`", fix=suggestion(name, inputs), key=key)
    if named is None:
        codes = {name: _identifying_codes(field) for name, field in inputs.items() if not is_plain(field)}
        codes = {name: each for name, each in codes.items() if each.max() + 1 <= (1 - FEW_COPIES) * len(each)}
    else:
        codes = {name: family_codes(_fingerprints(inputs[name])) for name in named}
    if not codes:
        return None
    first, *others = sorted(
        codes, key=lambda name: (codes[name].max(), name)
    )  # the one that ties most rows leads
    names, families = [first], codes[first]
    for name in others:
        if (joined := join_families(families, codes[name])) is not None:
            names, families = [*names, name], joined
    return SharedInputs(names, families)


def is_plain(field: TrainingField) -> bool:
    """Whether a field holds one number, date or category for each sample, so that rows can coincide by chance."""
    return field.type in ("number", "date", "category") and not field.is_array and not field.is_list


def _identifying_codes(field: TrainingField) -> Array:
    """Rows share a code if they share a value that could identify them."""
    values = _fingerprints(field)
    repeats = values.to_frame("value").select(pl.len().over("value")).to_series()
    is_identifying = repeats <= PLACEHOLDER_SHARE * len(values)
    if field.type not in MEDIA and values.n_unique() < MANY_VALUES:  # as good as a category
        is_identifying &= False
    if field.type in ("text", "tokens") and not field.is_array:
        cells = field.rows.column(field.name)
        texts = cells.cast(pl.List(pl.String)).list.join(" ") if field.is_list else cells.cast(pl.String)
        is_identifying &= texts.str.len_bytes().fill_null(0) >= LONG_TEXT
    return family_codes(values.set(~is_identifying, None))


def _fingerprints(field: TrainingField) -> pl.Series:
    """Null for a blank cell."""
    hashes = pl.Series((kind_for(field, INPUT_KINDS) or Encoder).fingerprints(field.rows, field.name))
    return hashes if field.is_array else hashes.set(field.rows.column(field.name).is_null(), None)
