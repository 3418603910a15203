"""Reading a model's card from its published settings. No weights are needed, and none of its code is run."""

import json
from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.kinds.pretrained.card import Medium, ModelCard, ModelSource
from layers.kinds.pretrained.colours import measure_colours
from layers.kinds.pretrained.files import fetch_settings, read_json
from layers.kinds.pretrained.library import (
    build_preprocessor,
    choose_model_class,
    drop_loading_keys,
    use_transformers,
)
from layers.kinds.pretrained.sentences import read_sentence_settings
from layers.kinds.pretrained.tokenizer import read_tokenizer

MEDIA: dict[str, Medium] = {
    "input_ids": "text",
    "pixel_values": "images",
    "input_values": "sound",
    "input_features": "sound",
}
"""The kind of data (text, image or sound) that an encoder reads, by the name of its first argument."""
SOUND_EXTRACTORS = ("Wav2Vec2FeatureExtractor", "WhisperFeatureExtractor")
"""The feature extractors of transformers whose work an exported model can do itself."""


def read_card(source: ModelSource) -> ModelCard:
    model, folder = source.model, fetch_settings(source)
    with use_transformers(model) as library:
        config = read_config(model, folder)
        medium = MEDIA.get(choose_model_class(model, config)[0].main_input_name)
        if medium is None:
            raise InputError(f"`{model}` reads neither text, images nor sound", fix="use another")
        commit = None if folder == Path(model) else folder.name
        card = ModelCard(source=source, commit=commit, medium=medium, config=config)
        if medium == "text":
            sentences = read_sentence_settings(model, folder)
            tokenizer = read_tokenizer(card, folder, sentences)
            return card.clone(tokenizer=tokenizer, sentence_modules=sentences.modules)
        if medium == "images":
            processor = build_preprocessor(model, _read_image_settings(library, model, folder))
            colours = measure_colours(model, processor, config.get("num_channels", 3))
            return card.clone(preprocessor=json.loads(processor.to_json_string()), colours=colours)
        return card.clone(preprocessor=_read_sound_settings(library, model, folder))


def read_config(model: str, folder: Path) -> dict[str, Any]:
    """Read a model's config.json, without the keys that say how to load it."""
    config = read_json(folder / "config.json")
    if not config:
        fix = "use a model in the format of transformers, as `save_pretrained` writes it"
        raise InputError(f"`{model}` has no config.json", fix=fix)
    if config.get("quantization_config"):
        problem = f"`{model}` is quantized: its config.json has a `quantization_config`"
        raise InputError(problem, fix="use the model that it was made from, with float weights")
    if "mask_ratio" in config:  # a masked autoencoder hides that share of the patches even when it infers
        config["mask_ratio"] = 0.0
    return drop_loading_keys(config)


def _read_image_settings(library: Any, model: str, folder: Path) -> dict[str, Any]:
    """Read the settings of a model's image processor, under the processor's present name.

    Older models call it a feature extractor, and some name its torchvision version.
    """
    settings = library.ImageProcessingMixin.get_image_processor_dict(folder)[0]
    name = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    if name is None:
        fix = "save the model's image processor beside it"
        raise InputError(f"the preprocessor_config.json of `{model}` names no image processor", fix=fix)
    name = name.replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast")
    return {**settings, "image_processor_type": name}


def _read_sound_settings(library: Any, model: str, folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = library.FeatureExtractionMixin.get_feature_extractor_dict(folder)[0]
    if (name := settings.get("feature_extractor_type", SOUND_EXTRACTORS[0])) not in SOUND_EXTRACTORS:
        fix = "use a model that takes sound as wav2vec 2.0, HuBERT or Whisper do"
        raise InputError(f"`{model}` prepares sound with {name}, which no exported model can hold", fix=fix)
    extractor = build_preprocessor(model, settings | {"feature_extractor_type": name})
    return dict(json.loads(extractor.to_json_string()))
