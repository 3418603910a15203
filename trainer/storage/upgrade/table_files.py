"""How format 1 read table files."""

from typing import Any


def table_format(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` is the `data.format` section.

    Any text that was not Unicode was taken for Western, a nested record was text, and subtotals were data.
    """
    return stored | {"encoding": stored["encoding"] or "cp1252", "flatten": False, "subtotals": "keep"}
