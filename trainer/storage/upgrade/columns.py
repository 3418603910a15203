"""How format 1 read the cells of a column."""

from typing import Any


def column_type(stored: dict[str, Any]) -> dict[str, Any]:
    return stored
