"""Splitting text into tokens, and a form of the pattern that the callers of an exported model can use."""

from functools import cache

import numpy as np
import polars as pl

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
TOKEN_PATTERN = rf"[\w--[{UNSPACED}]]+|\S"
"""A token is a run of letters and digits, or else one character: a sign, or a letter of a script without spaces."""
UNIT_PATTERNS = {"character": r"(?s).", "word": r"\S+"}
ASSIGNED = (range(0x21, 0xD800), range(0xE000, 0x40000), range(0xE0000, 0xE1000))
"""The ranges of Unicode that have characters which could be part of a word."""


def split_text(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(pattern)


def split_units(texts: pl.Series, unit: str) -> pl.Series:
    """Split texts as `data.units` says. They keep their case, and a letter with its accent is one character."""
    return texts.str.normalize("NFC").str.extract_all(UNIT_PATTERNS[unit])


@cache
def make_portable(pattern: str) -> str:
    r"""Rewrite a token pattern with its word characters spelt out, since libraries differ on `\w` and on scripts.

    >>> make_portable(r"[a-cx]+|\S")
    '[a-cx-x]+|\\S'
    """
    points = np.concatenate(ASSIGNED)
    doubled = pl.Series([2 * chr(point) for point in points.tolist()])
    joining = points[(doubled.str.count_matches(pattern) == 1).to_numpy()]
    runs = np.split(joining, np.flatnonzero(np.diff(joining) > 1) + 1)
    return "[" + "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs) + r"]+|\S"
