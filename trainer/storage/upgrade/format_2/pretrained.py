"""How format 2 prepared fields for pretrained layers, and pooled their outputs."""

from trainer.storage.upgrade.stored import Stored


def keep_pretrained_encoders(encoding: Stored, config: Stored) -> Stored:
    return encoding | {"inputs": [_encoder(each) for each in encoding["inputs"]]}


def keep_dataset_pictures(config: Stored, encoding: Stored | None) -> Stored:
    """A model that learnt from a `Dataset` saw its PIL images shrunk, as if no pretrained layer read them."""
    data = config["data"]
    if not (isinstance(data["train"], dict) and "_target_" in data["train"]):
        return config
    return config | {"data": data | {"prepared_for": {}}}


def _encoder(stored: Stored) -> Stored:
    encoder = dict(stored)
    if encoder.pop("is_framed", False):
        encoder["framing"] = "unscaled"
    if encoder["type"] == "pieces":
        encoder["cuts_lists"] = True
    return encoder | {"card": _card(encoder["card"])} if encoder.get("card") else encoder


def _card(stored: Stored) -> Stored:
    """No pooler and no module of sentence-transformers was used, and a sound's padding counted."""
    card: Stored = stored | {"uses_pooler": False, "uses_reported_grid": False, "masks_padding": False}
    if card.pop("pools_first", False):
        options = {"embedding_dimension": card["config"].get("hidden_size", 1), "pooling_mode": "cls"}
        card["sentence_modules"] = [{"kind": "Pooling", "options": options}]
    if card["medium"] == "images":
        card["colours"] = _colours(card["preprocessor"], card["config"].get("num_channels", 3))
    return card


def _colours(settings: Stored, channels: int) -> Stored:
    """Of a processor's work on colours, only the usual rescaling and normalising were done."""
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    given = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    means, deviations = (each if isinstance(each, list) else [each] * channels for each in given)
    return {
        "order": list(range(channels)),
        "scale": [factor / deviation for deviation in deviations],
        "offset": [-mean / deviation for mean, deviation in zip(means, deviations, strict=True)],
    }
