"""How format 1 read table files."""

from typing import Any


def table_format(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` is the `data.format` section."""
    return stored
