"""How format 2 called a loss of the user's."""

from typing import Any

from trainer.storage.upgrade.stored import Stored

TAKEN_KEYS = ("fields", "layers", "raw_target")


def keep_loss_arguments(config: Stored, encoding: Stored | None) -> Stored:
    """Keep passing a custom loss's keys `fields`, `layers` and `raw_target` to it as arguments, as format 2 did.

    Those keys now ask for parts of the batch, so they are moved under `_kwargs_`.
    """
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
