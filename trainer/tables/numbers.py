"""Numbers as people write them."""

import polars as pl

CURRENCY = r"\p{Sc}"
LOOKALIKES = {"\u2212": "-", "\u2013": "-"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,"}
"""Typeset minus signs, and the full-width forms of East Asian keyboards."""
GROUPED_BY_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"


def read_numbers(cells: pl.Series) -> dict[str, pl.Series]:
    """Read cells with each decimal mark that they may use. What is not a number becomes null.

    >>> {mark: values.to_list() for mark, values in read_numbers(pl.Series(["1,234", "(2.5)"])).items()}
    {'.': [1234.0, -2.5], ',': [1.234, None]}
    """
    plain = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if plain.null_count() == cells.null_count():
        pointed = cells.filter(cells.str.contains(".", literal=True))
        if pointed.is_empty():
            return {".": plain, ",": plain}
        if not pointed.str.contains(GROUPED_BY_POINT).all():
            return {".": plain}
    bare = _bare(cells)
    scale = cells.str.ends_with("%").cast(pl.Float64) * 99 + 1
    return {".": _parse(bare, ".", ",") / scale, ",": _parse(bare, ",", ".") / scale}


def _bare(cells: pl.Series) -> pl.Series:
    """Drop currency and percent signs, and write every kind of minus as a leading hyphen."""
    return (
        cells.str.replace(rf"\s*{CURRENCY}\s*|\s*%$", "")
        .str.replace_many(LOOKALIKES)
        .str.replace(r"^\((.+)\)$|^(.*\d)-$", "-$1$2")
    )


def _parse(cells: pl.Series, decimal: str, thousands: str) -> pl.Series:
    gap = rf"[{thousands}\s'\u2019]"
    whole = rf"\d*|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}}"  # the last counts in lakhs
    valid = cells.str.contains(rf"(?i)^[+-]?(({whole})([{decimal}]\d*)?(e[+-]?\d+)?|inf|infinity)$")
    digits = cells.str.replace_all(gap, "").str.replace(decimal, ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~valid.fill_null(False), None)
