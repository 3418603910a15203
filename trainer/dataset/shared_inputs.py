"""Finding rows that share a picture, a sound, a long text or an array.

A network could recognise such an input, so splitting these rows apart would flatter its scores.
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from layers.errors import InputError, suggestion
from trainer.data.encoder import Encoder, kind_for
from trainer.data.media import MEDIA
from trainer.data.rows import Array, TrainingField
from trainer.dataset.families import FEW_COPIES, MANY_VALUES, group_equal_values, join_families
from trainer.inputs.base import INPUT_KINDS

LONG_TEXT = 20
"""Rows that share a text of at least this many bytes are kept in one split.

Shorter texts, such as "thank you", recur in new data too, so sharing them is no leak.
"""
PLACEHOLDER_SHARE = 0.2
"""Rows are not kept together for a value that more than this share of rows have, such as a "no photo" image."""


class SharedInputs(NamedTuple):
    names: list[str]
    families: Array
    """For each row, the number of its family: the rows that share an input with it."""


def find_shared_inputs(inputs: Mapping[str, TrainingField], named: list[str] | None) -> SharedInputs | None:
    """Group the rows that share a value in the fields `named`, or by default in any identifying field that repeats."""
    for name in named or []:
        if name not in inputs:
            key = ("data", "split", "keep_together")
            raise InputError(f"there is no input `{name}`", fix=suggestion(name, inputs), key=key)
    if named is None:
        codes = {
            name: _group_by_identifying_value(field) for name, field in inputs.items() if not is_plain(field)
        }
        codes = {name: each for name, each in codes.items() if each.max() + 1 <= (1 - FEW_COPIES) * len(each)}
    else:
        codes = {name: group_equal_values(_fingerprint_field(inputs[name])) for name in named}
    if not codes:
        return None
    # The field that ties the most rows leads.
    first, *others = sorted(codes, key=lambda name: (codes[name].max(), name))
    names, families = [first], codes[first]
    for name in others:
        if (joined := join_families(families, codes[name])) is not None:
            names, families = [*names, name], joined
    return SharedInputs(names, families)


def is_plain(field: TrainingField) -> bool:
    """Whether a field holds one number, date or category for each sample, so that rows can coincide by chance."""
    return field.type in ("number", "date", "category") and not field.is_array and not field.is_list


def _group_by_identifying_value(field: TrainingField) -> Array:
    """Give each row a group id, which it shares with the rows that have the same identifying value in `field`."""
    values = _fingerprint_field(field)
    repeats = values.to_frame("value").select(pl.len().over("value")).to_series()
    is_identifying = repeats <= PLACEHOLDER_SHARE * len(values)
    if field.type not in MEDIA and values.n_unique() < MANY_VALUES:  # as good as a category
        is_identifying &= False
    if field.type in ("text", "tokens") and not field.is_array:
        cells = field.rows.column(field.name)
        texts = cells.cast(pl.List(pl.String)).list.join(" ") if field.is_list else cells.cast(pl.String)
        is_identifying &= texts.str.len_bytes().fill_null(0) >= LONG_TEXT
    return group_equal_values(values.set(~is_identifying, None))


def _fingerprint_field(field: TrainingField) -> pl.Series:
    """Hash each row's value of a field. A blank cell gives null."""
    hashes = pl.Series((kind_for(field, INPUT_KINDS) or Encoder).fingerprints(field.rows, field.name))
    return hashes if field.is_array else hashes.set(field.rows.column(field.name).is_null(), None)
