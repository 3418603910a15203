"""What resuming a sweep may do on the word of `sweep.json`, which need not be the user's own."""

import re
from collections.abc import Iterable
from typing import Any

from layers.errors import InputError
from layers.user_code.permission import require_allowed
from layers.user_code.spec import TARGET, targets_in
from trainer.config.interpolation import KEY_REFERENCE, calls_resolver
from trainer.sweeps.record import SweepRecord

PLAIN_TEXT = re.compile(r"[\w.,:/%*@=+-]*")
LAUNCHER_PACKAGE = "hydra_plugins."
"""Hydra makes a launcher only from the classes that it has found installed there."""


def require_trusted(record: SweepRecord) -> None:
    """Ask for the code of all the trials at once, before any of them starts."""
    require_allowed(
        [*targets_in([trial.config for trial in record.trials]), *_launcher_code(record.launcher)]
    )


def _launcher_code(launcher: dict[str, Any] | None) -> list[str]:
    """An installed launcher is trusted with numbers and words. More may be a command, as Slurm's `setup` is."""
    if launcher is None:
        return []
    target = str(launcher.get(TARGET))
    is_harmless = target.startswith(LAUNCHER_PACKAGE) and all(map(_is_plain, launcher.values()))
    return [] if is_harmless else [target, *targets_in(launcher)]


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return bool(PLAIN_TEXT.fullmatch(KEY_REFERENCE.sub("_", value)))
    return not (isinstance(value, list | dict) and value)


def require_no_resolver(arguments: Iterable[str]) -> None:
    for text in arguments:
        if calls_resolver(text):
            problem = f"the search has stored `{text:.80}`, and such a reference is never resolved"
            raise InputError(problem, fix="write its value in its place in sweep.json")
