"""Bringing what an earlier release stored up to today's format. No other code knows the old ones.

Wherever a default has changed, the old one is spelt out as an ordinary setting or a stored field, so an old run
reads, splits and predicts as it did.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from layers.errors import InputError
from trainer.storage.upgrade.encodings import Stored, upgraded_encoding
from trainer.storage.upgrade.settings import upgraded_config
from trainer.storage.upgrade.sweeps import upgraded_sweep
from trainer.storage.upgrade.training import upgraded_training

VERSION = 2


def upgrade(
    content: Any,
    path: Path,
    invalid: InputError,
    encoding_of: Callable[[Path], Stored | None] = lambda _: None,
) -> Stored:
    """The content of a checkpoint or of `sweep.json`, or a run's `config`, in the newest format.

    `invalid` is raised for content that no release wrote. For a sweep, `encoding_of` gives the encoding in the
    checkpoint at a path, if there is one.
    """
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise invalid
    if version > VERSION:
        problem = f"{path} has format {version}, newer than the {VERSION} of this release"
        raise InputError(problem, fix="upgrade stackfit")
    upgraded: Stored = content | {"format_version": VERSION}
    if version == VERSION:
        return upgraded
    try:
        if "trials" in content:
            return upgraded | upgraded_sweep(content, path.parent, encoding_of)
        if "encoding" in content:
            upgraded["encoding"] = upgraded_encoding(content["encoding"])
        if content.get("training"):
            upgraded["training"] = upgraded_training(
                content["training"], content["config"]["optimizer"]["type"]
            )
        return upgraded | {"config": upgraded_config(content["config"], upgraded.get("encoding"))}
    except (LookupError, TypeError, AttributeError, ValueError):
        raise invalid from None
