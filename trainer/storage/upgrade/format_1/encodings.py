"""How the encoders of format 1 read cells and images."""

from trainer.storage.upgrade.stored import Stored

RENAMED_ENCODERS = {"tokens": "text", "images": "image", "arrays": "array", "quantity": "number"}
LATER_MISSING_MARKS = ["#NAME?", "#NULL!"]
"""Format 1 read these as labels."""
DATE_READING = {"year_first": False, "first_year": 1970}
"""Two-digit years came last, and began with 1970."""


def upgraded_encoding(encoding: Stored) -> Stored:
    return encoding | {
        "types": {name: column_type(stored) for name, stored in encoding["types"].items()},
        "inputs": [_encoder(stored) for stored in encoding["inputs"]],
        "targets": [_encoder(stored) for stored in encoding["targets"]],
    }


def column_type(stored: Stored) -> Stored:
    """Labels were strings that matched in letter case, and typed numbers were printed and read again."""
    if stored["type"] == "category":
        spellings = [*stored["spellings"], *LATER_MISSING_MARKS]
        return stored | {"spellings": spellings, "match_case": True, "dtype": "String"}
    if stored["type"] == "date":
        return stored | DATE_READING
    if stored["type"] == "number":
        return stored | {"float32_as_printed": True}
    return stored


def _encoder(encoder: Stored) -> Stored:
    kind = encoder["type"]
    if kind == "images":
        encoder = image_encoder(encoder)
    if kind in ("numbers", "series", "arrays"):
        encoder = encoder | {"scaling": "standard"}
    return encoder | {"type": RENAMED_ENCODERS.get(kind, kind)}


def image_encoder(stored: Stored) -> Stored:
    """Files of every depth were brought to 8 bits, and of the training range only the type was kept."""
    scale = {"low": 0.0, "high": 255.0, "dim_peak": 0.0} if stored["eight_bit"] else None
    return stored | {"files_to_bytes": True, "scale": scale}
