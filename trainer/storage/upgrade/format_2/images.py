"""How format 2 read images and masks."""

from trainer.storage.upgrade.stored import Stored


def keep_image_encoders(encoding: Stored, config: Stored) -> Stored:
    """Transparent pictures were laid on plain white."""
    inputs = [each | {"shadow": False} if each["type"] == "image" else each for each in encoding["inputs"]]
    return encoding | {"inputs": inputs}


def keep_image_settings(config: Stored, encoding: Stored | None) -> Stored:
    data = config["data"]
    return config | {"data": data | {"image": data["image"] | {"shadow": False}}}
