"""How format 2 called a loss of the user's."""

from typing import Any

from trainer.storage.upgrade.stored import Stored

TAKEN_KEYS = ("fields", "layers", "raw_target")


def keep_loss_arguments(config: Stored, encoding: Stored | None) -> Stored:
    """Every key beside a loss's `_target_` was an argument, also those that now ask for parts of the batch."""
    return config | {"network": _set_arguments_apart(config["network"])}


def _set_arguments_apart(settings: Any) -> Any:
    if isinstance(settings, list):
        return list(map(_set_arguments_apart, settings))
    if not isinstance(settings, dict) or "_target_" in settings:
        return settings
    upgraded = {key: _set_arguments_apart(value) for key, value in settings.items()}
    loss = upgraded.get("loss")
    if isinstance(loss, dict) and "_target_" in loss and loss.keys() & TAKEN_KEYS:
        others = {key: value for key, value in loss.items() if key not in TAKEN_KEYS}
        upgraded["loss"] = others | {"_kwargs_": {key: loss[key] for key in TAKEN_KEYS if key in loss}}
    return upgraded
