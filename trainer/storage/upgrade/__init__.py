"""Bringing what an earlier release stored up to today's format. No other code knows the old ones.

Wherever a default has changed, the old one is spelt out as an ordinary setting or a stored field, so an old run
reads, splits and predicts as it did.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from layers.errors import InputError
from trainer.storage.upgrade import format_2
from trainer.storage.upgrade.format_1.encodings import upgrade_encoding
from trainer.storage.upgrade.format_1.settings import upgrade_config
from trainer.storage.upgrade.format_1.training import upgrade_training
from trainer.storage.upgrade.stored import Stored
from trainer.storage.upgrade.sweeps import upgrade_sweep

VERSION = 3


def upgrade(
    content: Any,
    path: Path,
    invalid: InputError,
    encoding_of: Callable[[Path], Stored | None] = lambda _: None,
) -> Stored:
    """Bring the content of a checkpoint or of `sweep.json`, or a run's `config`, up to the newest format.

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
            return upgraded | upgrade_sweep(
                content, path.parent, encoding_of, partial(_upgrade_config, version)
            )
        return _upgrade_from_2(_upgrade_from_1(upgraded) if version == 1 else upgraded)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise invalid from None


def _upgrade_config(version: int, config: Stored, encoding: Stored | None) -> Stored:
    return format_2.upgrade_config(upgrade_config(config, encoding) if version == 1 else config, encoding)


def _upgrade_from_1(content: Stored) -> Stored:
    changes = {}
    if "encoding" in content:
        changes["encoding"] = upgrade_encoding(content["encoding"])
    if content.get("training"):
        changes["training"] = upgrade_training(content["training"], content["config"]["optimizer"]["type"])
    return content | changes | {"config": upgrade_config(content["config"], changes.get("encoding"))}


def _upgrade_from_2(content: Stored) -> Stored:
    changes = {}
    if "encoding" in content:
        changes["encoding"] = format_2.upgrade_encoding(content["encoding"], content["config"])
    return content | changes | {"config": format_2.upgrade_config(content["config"], changes.get("encoding"))}
