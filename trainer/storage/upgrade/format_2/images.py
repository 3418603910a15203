"""How format 2 read images and masks."""

from trainer.storage.upgrade.stored import Stored


def keep_image_encoders(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's image and mask encoders.

    Transparent images get a plain white background, and every pixel value in a mask is a class.
    """
    inputs = [each | {"shadow": False} if each["type"] == "image" else each for each in encoding["inputs"]]
    targets = [
        _upgrade_mask_encoder(each) if each["type"] == "mask" else each for each in encoding["targets"]
    ]
    return encoding | {"inputs": inputs, "targets": targets}


def _upgrade_mask_encoder(stored: Stored) -> Stored:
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
    """Keep format 2's image settings: plain white behind pictures, a class for each mask value, and a class for each
    subfolder.
    """
    data = config["data"]
    image = data["image"] | {"shadow": False, "pair_folders": False}
    return config | {"data": data | {"image": image, "mask": data.get("mask", {}) | {"classes": "all"}}}
