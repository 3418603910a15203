"""How format 2 read images and masks."""

from trainer.storage.upgrade.stored import Stored


def keep_image_encoders(encoding: Stored, config: Stored) -> Stored:
    """Transparent pictures were laid on plain white, and every value of a mask was a class."""
    inputs = [each | {"shadow": False} if each["type"] == "image" else each for each in encoding["inputs"]]
    targets = [_mask_encoder(each) if each["type"] == "mask" else each for each in encoding["targets"]]
    return encoding | {"inputs": inputs, "targets": targets}


def _mask_encoder(stored: Stored) -> Stored:
    kept = dict(stored)
    config = {
        "classes": "all",
        "ignore": kept.pop("ignored"),
        "drawn_on": kept.pop("drawn_on"),
        "max_values": kept.pop("max_values"),
    }
    reader = {"config": config, "legend": kept.pop("legend")}
    return kept | {"reader": reader}


def keep_image_settings(config: Stored, encoding: Stored | None) -> Stored:
    """As the encoders did. Subfolders were classes, even `images` beside `masks`."""
    data = config["data"]
    image = data["image"] | {"shadow": False, "pair_folders": False}
    return config | {"data": data | {"image": image, "mask": data.get("mask", {}) | {"classes": "all"}}}
