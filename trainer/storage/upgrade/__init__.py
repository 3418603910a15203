"""Bringing what an earlier release stored up to today's format. No other code knows the old ones.

Wherever a default has changed, the old one is spelt out as an ordinary setting or a stored field, so an old run
reads, splits and predicts as it did.
"""

from typing import Any

from trainer.storage.upgrade import columns, images, table_files

VERSION = 2

Stored = dict[str, Any]


def upgrade(data: Stored) -> Stored:
    """The content of a checkpoint or of `sweep.json`, or a run's `config`, in the newest format."""
    if data.get("format_version") != 1:
        return data
    upgraded = data | {"format_version": VERSION}
    if "config" in data:
        upgraded["config"] = _config(data["config"])
    if "encoding" in data:
        upgraded["encoding"] = _encoding(data["encoding"])
    if "trials" in data:
        upgraded |= _sweep(data)
    return upgraded


def _config(config: Stored) -> Stored:
    data = config["data"]
    return config | {"data": data | {"format": table_files.table_format(data["format"])}}


def _encoding(encoding: Stored) -> Stored:
    return encoding | {
        "types": {name: columns.column_type(stored) for name, stored in encoding["types"].items()},
        "inputs": [_input_encoder(stored) for stored in encoding["inputs"]],
    }


def _input_encoder(encoder: Stored) -> Stored:
    return images.image_encoder(encoder) if encoder["type"] == "images" else encoder


def _sweep(record: Stored) -> Stored:
    trials = [trial | {"config": trial["config"] and _config(trial["config"])} for trial in record["trials"]]
    return {"trials": trials}
