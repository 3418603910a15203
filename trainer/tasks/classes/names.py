"""`data.labels`: names for the integers that stand for a target's classes."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from layers.errors import InputError
from trainer.data.codes import sort_labels

INTEGER = re.compile(r"(-?)0*([0-9]+)(?:\.0*)?")
"""Matches an integer, also as a column of floats spells it (`1.0`) or as a folder's name may (`01`)."""


def parse_integer(label: str) -> str | None:
    """Give the integer that a label spells, in its plainest spelling, or `None` if the label is no integer.

    >>> parse_integer("07"), parse_integer("7.0"), parse_integer("B-7")
    ('7', '7', None)
    """
    return "".join(match.groups()) if (match := INTEGER.fullmatch(label)) else None


def name_labels(target: str, found: Collection[str], names: Mapping[str, str]) -> list[str]:
    """Put a target's labels in order. With `names`, integers are replaced by their names, in the order of `names`."""
    if not names:
        return sort_labels(found)
    present = {_look_up_name(label, names) for label in found}
    if unnamed := sort_labels(present - set(names.values())):
        problem = f"`{target}` has the label `{unnamed[0]}`, which `data.labels` does not name"
        fix = "list a name for each integer from 0 on, or map integers to names, as in `{1: cat, 2: dog}`"
        raise InputError(problem, fix=fix, key=("data", "labels", target))
    return [name for name in dict.fromkeys(names.values()) if name in present]


def apply_names(labels: pl.Series, names: Mapping[str, str]) -> pl.Series:
    """Replace integer labels by their names. Other labels stay, so a file may hold the names themselves."""
    if not names:
        return labels
    texts = labels.cast(pl.String)
    return texts.replace({label: _look_up_name(label, names) for label in texts.drop_nulls().unique()})


def _look_up_name(label: str, names: Mapping[str, str]) -> str:
    return names.get(parse_integer(label) or label, label)
