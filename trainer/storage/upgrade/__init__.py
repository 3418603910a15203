"""Bringing what an earlier release stored up to today's format. No other code knows the old ones.

Wherever a default has changed, the old one is spelt out as an ordinary setting or a stored field, so an old run
reads, splits and predicts as it did.
"""

import json
from collections.abc import Iterator
from typing import Any

from trainer.storage.upgrade import columns, images, table_files

VERSION = 2

RENAMED_ENCODERS = {"tokens": "text", "images": "image", "arrays": "array", "quantity": "number"}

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
    former = {
        "format": table_files.table_format(data["format"]),
        "split": data["split"] | {"type": "random"},
        "scaling": "standard",
        "partly_labelled": "drop",
        "sequence": data["sequence"] and data["sequence"] | {"look_ahead": True},
    }
    return config | {"data": data | former}


def _encoding(encoding: Stored) -> Stored:
    return encoding | {
        "types": {name: columns.column_type(stored) for name, stored in encoding["types"].items()},
        "inputs": [_encoder(stored) for stored in encoding["inputs"]],
        "targets": [_encoder(stored) for stored in encoding["targets"]],
    }


def _encoder(encoder: Stored) -> Stored:
    kind = encoder["type"]
    if kind == "images":
        encoder = images.image_encoder(encoder)
    if kind in ("numbers", "series", "arrays"):
        encoder = encoder | {"scaling": "standard"}
    return encoder | {"type": RENAMED_ENCODERS.get(kind, kind)}


def _sweep(record: Stored) -> Stored:
    """A search composes further trials from its arguments, so those get the old defaults too."""
    trials = [trial | {"config": trial["config"] and _config(trial["config"])} for trial in record["trials"]]
    former = []
    for before, after in zip(record["trials"], trials, strict=True):
        if before["config"]:
            former = list(_overrides("data", before["config"]["data"], after["config"]["data"]))
    return {"trials": trials, "arguments": [*record["arguments"], *former]}


def _overrides(key: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict):
        for name, value in after.items():
            yield from _overrides(f"{key}.{name}", before.get(name), value)
    elif before != after:
        yield f"{key}={json.dumps(after)}"
