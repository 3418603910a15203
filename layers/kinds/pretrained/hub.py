"""Reading a model from the Hugging Face hub or a folder: its settings and safetensors weights, and never its code."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.kinds.pretrained.card import Medium, ModelCard, ModelSource, PieceTokenizer

SETTINGS_FILES = ("*config.json", "tokenizer.json", "*token*.json", "vocab.*", "merges.txt", "*.model")
WEIGHTS_FILES = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
MEDIA: dict[str, Medium] = {
    "input_ids": "text",
    "pixel_values": "images",
    "input_values": "sound",
    "input_features": "sound",
}
"""By the name of an encoder's first argument."""
SOUND_EXTRACTORS = ("Wav2Vec2FeatureExtractor", "WhisperFeatureExtractor")
LOADING_KEYS = ("auto_map", "quantization_config", "transformers_weights", "name_or_path")
"""With `*_implementation` and private keys, these could make transformers fetch code or read other files."""
UNUSED_KEYS = ("id2label", "label2id", "dtype", "torch_dtype")
USUAL_LIMIT = 512


def require_extra() -> None:
    if find_spec("transformers") is None:
        fix = "install it with `pip install 'stackfit[pretrained]'`"
        raise InputError("pretrained networks need the extra `pretrained`", fix=fix)


def transformers_library() -> Any:
    require_extra()
    import transformers

    return transformers


@contextmanager
def _reading(model: str) -> Iterator[Any]:
    """Gives the library, without its bars and its reports on heads that are left out."""
    library = transformers_library()
    logging = library.utils.logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield library
    except InputError:
        raise
    except Exception as error:  # what transformers raises depends on what it meets
        problem = f"`{model}` cannot be read: {str(error).strip().splitlines()[0][:160]}"
        fix = "use an encoder that transformers itself defines; a model's own code is never run"
        raise InputError(problem, fix=fix) from None
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def _folder(model: str, revision: str | None, files: Sequence[str]) -> Path:
    if Path(model).is_dir():
        return Path(model)
    require_extra()
    import huggingface_hub
    from huggingface_hub import errors

    unknown = InputError(
        f"`{model}` is neither a folder nor a model that the Hugging Face hub offers",
        fix="check its name, as in `OWNER/NAME`; for a private or gated one, run `hf auth login`",
    )
    try:
        return Path(huggingface_hub.snapshot_download(model, revision=revision, allow_patterns=list(files)))
    except errors.RevisionNotFoundError:
        raise InputError(
            f"`{model}` has no revision `{revision}`", fix="correct it, or leave it out"
        ) from None
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise unknown from None
    except Exception as error:  # the hub's client lets the errors of its transport through
        response = getattr(error.__cause__ or error, "response", None)
        if getattr(response, "status_code", None) in (401, 403, 404):
            raise unknown from None
        problem = f"`{model}` has not been downloaded, and the Hugging Face hub cannot be reached"
        raise InputError(problem, fix="connect to it, or name a folder that holds the model") from None


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in settings.items()
        if key not in (*LOADING_KEYS, *UNUSED_KEYS)
        and not key.startswith("_")
        and "implementation" not in key
    }


def _model_class(model: str, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """With its config. The settings may come from a checkpoint, so they only choose among transformers' classes."""
    library, options = transformers_library(), _plain(settings)
    kind = options.pop("model_type", None)
    if kind not in library.CONFIG_MAPPING or str(kind).startswith("timm"):
        problem = f"`{model}` is not of a type that transformers defines, and a model's own code is never run"
        raise InputError(
            problem, fix="use one whose config.json has a `model_type` such as bert, dinov2 or resnet"
        )
    if library.CONFIG_MAPPING[kind].sub_configs:
        problem = f"`{model}` is made of several models ({kind})"
        raise InputError(problem, fix="use a single encoder of text, images or sound")
    config = library.CONFIG_MAPPING[kind](**options)
    return library.MODEL_MAPPING[type(config)], config


def _encoder_of(model: Any) -> Any:
    """Without a decoder, or a pooler, whose weights are often not published."""
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    if hasattr(getattr(encoder, "pooler", None), "dense"):
        encoder.pooler = None
    return encoder


def blank_encoder(model: str, settings: Mapping[str, Any]) -> Any:
    """A torch module with random weights."""
    with _reading(model) as library:
        config = _model_class(model, settings)[1]
        return _encoder_of(library.AutoModel.from_config(config, trust_remote_code=False))


def published_weights(card: ModelCard) -> dict[str, Any]:
    """Of the `blank_encoder`, by name."""
    model = card.source.model
    folder = _folder(model, card.commit, ("config.json", *WEIGHTS_FILES))
    if not any(any(folder.glob(pattern)) for pattern in WEIGHTS_FILES):
        problem = f"`{model}` has no model.safetensors, and weights in other formats can run code"
        raise InputError(problem, fix="use a copy of the model that is saved as safetensors")
    with _reading(model):
        kind, config = _model_class(model, card.config)
        whole, found = kind.from_pretrained(
            folder, config=config, use_safetensors=True, local_files_only=True, output_loading_info=True
        )
    encoder = _encoder_of(whole)
    used = {id(tensor) for tensor in encoder.parameters()}
    for name, tensor in whole.named_parameters():
        if (
            name in found["missing_keys"]
            and id(tensor) in used
            and not re.search("mask_token|masked_spec", name)
        ):
            raise InputError(f"the weights of `{model}` lack `{name}`", fix="use a whole copy of the model")
    return dict(encoder.state_dict())


def preprocessor(model: str, settings: Mapping[str, Any]) -> Any:
    """A card's image processor or feature extractor."""
    with _reading(model) as library:
        name = str(settings.get("image_processor_type") or settings.get("feature_extractor_type"))
        # Those that work with Pillow give the same pixels whether torchvision is installed or not.
        kind = getattr(library, f"{name}Pil", None) or getattr(library, name)
        if not issubclass(kind, library.ImageProcessingMixin | library.FeatureExtractionMixin):
            raise InputError(f"`{name}` prepares neither images nor sound", fix="use another copy")
        return kind.from_dict(_plain(settings))


def read_card(source: ModelSource) -> ModelCard:
    with _reading(source.model) as library:
        folder = _folder(source.model, source.revision, SETTINGS_FILES)
        if not (config := _plain(_settings(folder / "config.json"))):
            fix = "use a model in the format of transformers, as `save_pretrained` writes it"
            raise InputError(f"`{source.model}` has no config.json", fix=fix)
        medium = MEDIA.get(_model_class(source.model, config)[0].main_input_name)
        if medium is None:
            raise InputError(f"`{source.model}` reads neither text, images nor sound", fix="use another")
        commit = None if folder == Path(source.model) else folder.name
        card = ModelCard(source=source, commit=commit, medium=medium, config=config)
        if medium == "text":
            pooling = _settings(folder / "1_Pooling" / "config.json")
            return card.clone(
                tokenizer=_tokenizer(library, folder, config),
                pools_first=bool(pooling.get("pooling_mode_cls_token")),
            )
        auto = library.AutoImageProcessor if medium == "images" else library.AutoFeatureExtractor
        made = auto.from_pretrained(folder, trust_remote_code=False)
        if medium == "sound" and type(made).__name__ not in SOUND_EXTRACTORS:
            problem = f"`{source.model}` prepares sound with a {type(made).__name__}"
            raise InputError(problem, fix="use a model that takes sound as wav2vec 2.0, HuBERT or Whisper do")
        return card.clone(preprocessor=json.loads(made.to_json_string()))


def _tokenizer(library: Any, folder: Path, config: Mapping[str, Any]) -> PieceTokenizer:
    tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    backend = tokenizer.backend_tokenizer
    if backend.get_vocab_size() <= len(tokenizer.all_special_ids):
        raise InputError(f"{folder} has no tokenizer", fix="save the tokenizer there too")
    backend.no_padding()
    backend.no_truncation()
    marked = backend.encode("a")
    own = [index for index, sequence in enumerate(marked.sequence_ids) if sequence is not None]
    positions = config.get("max_position_embeddings") or config.get("n_positions") or USUAL_LIMIT
    trained_for = _settings(folder / "sentence_bert_config.json").get("max_seq_length") or positions
    return PieceTokenizer(
        definition=backend.to_str(),
        size=backend.get_vocab_size(),
        limit=min(tokenizer.model_max_length, positions, trained_for),
        opening=marked.ids[: own[0]],
        closing=marked.ids[own[-1] + 1 :],
        padding=tokenizer.pad_token_id or 0,
    )
