"""What a sweep varies, read with Hydra's sweep grammar."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from hydra.core.override_parser import types as grammar

from layers.errors import InputError
from trainer.config.groups import Groups
from trainer.config.overrides import parse_sweep, split_override

MAX_RUNS = 1000

Point = dict[str, str]
"""For each swept key, its value as an override would spell it."""


@dataclass(frozen=True)
class ChoiceDimension:
    values: list[str]


@dataclass(frozen=True)
class IntervalDimension:
    low: float
    high: float
    is_log: bool
    is_whole: bool


Space = dict[str, ChoiceDimension | IntervalDimension]


def separate(arguments: Sequence[str], groups: Groups) -> tuple[list[str], Space]:
    """Split command-line overrides into those with one value, and the space of those with several."""
    fixed, space = [], {}
    for text in arguments:
        key, value = split_override(text)
        key = re.sub(r"^(sweep|hydra\.sweeper)\.params\.", "", key)
        if (sweep := parse_sweep(key, value)) is None:
            fixed.append(text)
        else:
            space[key] = _to_dimension(key, sweep, groups, f"override {text}")
    return fixed, space


def from_setting(key: str, value: object, groups: Groups) -> ChoiceDimension | IntervalDimension:
    """Read one entry of `sweep.params`, which is a list of values or text in Hydra's sweep grammar."""
    if isinstance(value, list) and value:
        return ChoiceDimension(list(map(spell_value, value)))
    sweep = parse_sweep(key, value) if isinstance(value, str) else None
    if sweep is None and isinstance(value, str) and value.endswith(")"):
        fix = "write it as `a,b`, `range(1,5)`, `interval(0,1)` or `tag(log,interval(1e-5,1e-2))`"
        raise InputError(f"`{value}` is not in the sweep grammar", fix=fix)
    return ChoiceDimension([spell_value(value)]) if sweep is None else _to_dimension(key, sweep, groups, "")


def spell_value(value: object) -> str:
    """Write a value as it would be typed in an override.

    >>> spell_value({"type": "huber", "betas": [0.9, None, "a b,c"]})
    "{type:huber,betas:[0.9,null,'a b,c']}"
    """
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spell_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell_value, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = (
        value.isidentifier()
        and value.isascii()
        and value.lower() not in ("null", "true", "false", "inf", "nan")
    )
    return value if is_plain else grammar.QuotedString(value, grammar.Quote.single).with_quotes()


def _to_dimension(
    key: str, sweep: grammar.Override, groups: Groups, place: str
) -> ChoiceDimension | IntervalDimension:
    value: Any = sweep.value()
    if isinstance(value, grammar.IntervalSweep):
        low, high, is_log = value.start or 0, value.end or 0, "log" in value.tags
        if low >= high or (is_log and low <= 0):
            fix = "put the lower end first, and keep it above 0 on a log scale"
            raise InputError("the interval is empty", fix=fix, place=place)
        return IntervalDimension(low, high, is_log, isinstance(value.start, int))
    if isinstance(value, grammar.Glob):
        values = value.filter(list(groups.options(key)))
    elif isinstance(value, grammar.RangeSweep) and value.step:
        require_few(math.ceil(((value.stop or 0) - (value.start or 0)) / value.step), place)
        values = list(sweep.sweep_string_iterator())
    else:
        values = list(islice(sweep.sweep_string_iterator(), MAX_RUNS + 1))
    if not values:
        raise InputError("this gives no values", fix="widen it; `glob` needs a config group", place=place)
    return ChoiceDimension(list(dict.fromkeys(values)))


def require_few(runs: int, place: str = "") -> None:
    """Reject a sweep of more than `MAX_RUNS` runs."""
    if runs > MAX_RUNS:
        fix = "sweep fewer values, or search among them with `sweep.trials=N`"
        raise InputError(
            f"the sweep would take {runs:,} runs, and the limit is {MAX_RUNS:,}", fix=fix, place=place
        )


def list_grid_points(space: Space, runs_each: int) -> list[Point]:
    """List every combination of the choices. `runs_each` is how many runs, for folds and seeds, a point takes."""
    choices = [dimension.values for dimension in space.values() if isinstance(dimension, ChoiceDimension)]
    require_few(math.prod(map(len, choices)) * runs_each)
    return [dict(zip(space, values, strict=True)) for values in product(*choices)]


def list_probe_points(space: Space, share: float = 0.5) -> list[Point]:
    """List a few combinations of swept values that together use every choice of every key.

    A key with a numeric range takes the value that lies the fraction `share` of the way through that range.
    """

    def pick_value(dimension: ChoiceDimension | IntervalDimension, index: int) -> str:
        if isinstance(dimension, ChoiceDimension):
            return dimension.values[index % len(dimension.values)]
        low, high = dimension.low, dimension.high
        place = low * (high / low) ** share if dimension.is_log else low + share * (high - low)
        return str(round(place) if dimension.is_whole else place)

    count = max((len(each.values) for each in space.values() if isinstance(each, ChoiceDimension)), default=1)
    return [{key: pick_value(dimension, index) for key, dimension in space.items()} for index in range(count)]
