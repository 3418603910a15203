"""Guards for resuming a sweep, whose `sweep.json` may come from someone else and name code to run."""

import re
from collections.abc import Iterable
from typing import Any

from layers.errors import InputError
from layers.user_code.permission import require_allowed
from layers.user_code.spec import TARGET, list_targets
from trainer.config.interpolation import KEY_REFERENCE, calls_resolver
from trainer.sweeps.record import SweepRecord

PLAIN_TEXT = re.compile(r"[\w.,:/%*@=+-]*")
LAUNCHER_PACKAGE = "hydra_plugins."
"""The package of Hydra's plug-ins. Hydra makes a launcher only from classes that are installed in it."""


def require_trusted(record: SweepRecord) -> None:
    """Reject a sweep whose trials or launcher name code that is not allowed, before any trial starts."""
    require_allowed(
        [*list_targets([trial.config for trial in record.trials]), *_list_launcher_code(record.launcher)]
    )


def _list_launcher_code(launcher: dict[str, Any] | None) -> list[str]:
    """List the code that a stored launcher needs permission for.

    An installed launcher needs none if its settings are only numbers and words. Any other value may be a
    command, as Slurm's `setup` is.
    """
    if launcher is None:
        return []
    target = str(launcher.get(TARGET))
    is_harmless = target.startswith(LAUNCHER_PACKAGE) and all(map(_is_plain, launcher.values()))
    return [] if is_harmless else [target, *list_targets(launcher)]


def _is_plain(value: object) -> bool:
    """Whether a launcher's setting is too simple to hold a command: a number, a word, or empty."""
    if isinstance(value, str):
        return bool(PLAIN_TEXT.fullmatch(KEY_REFERENCE.sub("_", value)))
    return not (isinstance(value, list | dict) and value)


def require_no_resolver(arguments: Iterable[str]) -> None:
    """Reject stored arguments that hold a reference such as `${oc.env:NAME}`, which resuming never resolves."""
    for text in arguments:
        if calls_resolver(text):
            problem = f"the search has stored `{text:.80}`, and such a reference is never resolved"
            raise InputError(problem, fix="write its value in its place in sweep.json")
