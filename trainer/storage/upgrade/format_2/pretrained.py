"""How format 2 prepared fields for pretrained layers, and pooled their outputs."""

from trainer.storage.upgrade.stored import Stored


def keep_pretrained_encoders(encoding: Stored, config: Stored) -> Stored:
    return encoding | {"inputs": [_upgrade_encoder(each) for each in encoding["inputs"]]}


def keep_dataset_pictures(config: Stored, encoding: Stored | None) -> Stored:
    """Keep shrinking the PIL images of a `Dataset`, as format 2 did even where a pretrained layer read them."""
    data = config["data"]
    if not (isinstance(data["train"], dict) and "_target_" in data["train"]):
        return config
    return config | {"data": data | {"prepared_for": {}}}


def _upgrade_encoder(stored: Stored) -> Stored:
    encoder = dict(stored)
    if encoder.pop("is_framed", False):
        encoder["framing"] = "unscaled"
    if encoder["type"] == "pieces":
        encoder["cuts_lists"] = True
    return encoder | {"card": _upgrade_card(encoder["card"])} if encoder.get("card") else encoder


def _upgrade_card(stored: Stored) -> Stored:
    """Upgrade the stored description (card) of a pretrained model.

    Format 2 used no pooler or sentence-transformers module, and did not mask the padding of audio.
    """
    card: Stored = stored | {"uses_pooler": False, "uses_reported_grid": False, "masks_padding": False}
    if card.pop("pools_first", False):
        options = {"embedding_dimension": card["config"].get("hidden_size", 1), "pooling_mode": "cls"}
        card["sentence_modules"] = [{"kind": "Pooling", "options": options}]
    if card["medium"] == "images":
        card["colours"] = _find_colour_steps(card["preprocessor"], card["config"].get("num_channels", 3))
    return card


def _find_colour_steps(settings: Stored, channels: int) -> Stored:
    """The colour steps that format 2 took from an image processor's settings: only rescaling and normalising."""
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    given = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    means, deviations = (each if isinstance(each, list) else [each] * channels for each in given)
    return {
        "order": list(range(channels)),
        "scale": [factor / deviation for deviation in deviations],
        "offset": [-mean / deviation for mean, deviation in zip(means, deviations, strict=True)],
    }
