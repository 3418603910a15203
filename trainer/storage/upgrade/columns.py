"""How format 1 read the cells of a column."""

from typing import Any

LATER_MISSING_MARKS = ["#NAME?", "#NULL!"]
"""Format 1 read these as labels."""


def column_type(stored: dict[str, Any]) -> dict[str, Any]:
    """Labels were strings that matched in letter case, and two-digit years came last and began with 1970."""
    if stored["type"] == "category":
        spellings = [*stored["spellings"], *LATER_MISSING_MARKS]
        return stored | {"spellings": spellings, "match_case": True, "dtype": "String"}
    if stored["type"] == "date":
        return stored | {"year_first": False, "first_year": 1970}
    if stored["type"] == "number":
        return stored | {"float32_as_printed": True}
    return stored
