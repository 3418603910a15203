"""How the encoders of format 1 read cells and images."""

from trainer.storage.upgrade.stored import Stored

RENAMED_ENCODERS = {"tokens": "text", "images": "image", "arrays": "array", "quantity": "number"}
LATER_MISSING_MARKS = ["#NAME?", "#NULL!"]
"""Spreadsheet errors that now mean a missing value, and that format 1 read as labels."""
DATE_READING = {"year_first": False, "first_year": 1970}
"""How format 1 read two-digit years: as the last part of a date, and as a year from 1970 to 2069."""


def upgrade_encoding(encoding: Stored) -> Stored:
    return encoding | {
        "types": {name: upgrade_column_type(stored) for name, stored in encoding["types"].items()},
        "inputs": [_upgrade_encoder(stored) for stored in encoding["inputs"]],
        "targets": [_upgrade_encoder(stored) for stored in encoding["targets"]],
    }


def upgrade_column_type(stored: Stored) -> Stored:
    """Upgrade a column's type from format 1.

    In format 1, labels were case-sensitive strings, and a float32 was read as the decimal that it prints as.
    """
    if stored["type"] == "category":
        spellings = [*stored["spellings"], *LATER_MISSING_MARKS]
        return stored | {"spellings": spellings, "match_case": True, "dtype": "String"}
    if stored["type"] == "date":
        return stored | DATE_READING
    if stored["type"] == "number":
        return stored | {"float32_as_printed": True}
    return stored


def _upgrade_encoder(encoder: Stored) -> Stored:
    kind = encoder["type"]
    if kind == "images":
        encoder = upgrade_image_encoder(encoder)
    if kind in ("numbers", "series", "arrays"):
        encoder = encoder | {"scaling": "standard"}
    return encoder | {"type": RENAMED_ENCODERS.get(kind, kind)}


def upgrade_image_encoder(stored: Stored) -> Stored:
    """Upgrade an image encoder. Format 1 brought files of every depth to 8 bits, and kept no range of training
    values.
    """
    scale = {"low": 0.0, "high": 255.0, "dim_peak": 0.0} if stored["eight_bit"] else None
    return stored | {"files_to_bytes": True, "scale": scale}
