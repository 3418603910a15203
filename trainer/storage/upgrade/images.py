"""How format 1 read images."""

from typing import Any


def image_encoder(stored: dict[str, Any]) -> dict[str, Any]:
    """Files of every depth were brought to 8 bits, and of the training range only the type was kept."""
    scale = {"low": 0.0, "high": 255.0, "dim_peak": 0.0} if stored["eight_bit"] else None
    return stored | {"files_to_bytes": True, "scale": scale}
