"""How format 1 read images."""

from typing import Any


def image_encoder(stored: dict[str, Any]) -> dict[str, Any]:
    return stored
