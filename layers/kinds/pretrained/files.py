"""The files of a published model, from the Hugging Face hub or a folder."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.kinds.pretrained.card import ModelCard, ModelSource
from layers.kinds.pretrained.library import require_extra, silence_transformers

SETTINGS_FILES = (
    *("*config.json", "config_sentence_transformers.json", "modules.json"),
    *("*token*.json", "vocab.*", "merges.txt", "*.model"),
)
WEIGHTS_FILE = "model.safetensors"
WEIGHTS_FILES = (WEIGHTS_FILE, "model-*.safetensors", "model.safetensors.index.json")


class HubUnreachableError(InputError):
    """The Hugging Face hub cannot be reached, so it is unknown whether a model exists."""


def read_json(path: Path) -> Any:
    """Read a JSON file of settings. A file that does not exist gives an empty dict."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def fetch_settings(source: ModelSource) -> Path:
    """Return a folder with a model's config, tokenizer and preprocessor, downloading them if need be."""
    with silence_transformers():
        return _fetch(source.model, source.revision, SETTINGS_FILES)


def fetch_weights(card: ModelCard) -> Path:
    """Return a folder with a model's settings and weights. Progress is shown only if the weights must be downloaded."""
    model = card.source.model
    folder = fetch_settings(ModelSource(model=model, revision=card.commit))
    of_modules = [f"{each.folder}/{WEIGHTS_FILE}" for each in card.sentence_modules]
    with silence_transformers() if _has_weights(folder) else nullcontext():
        folder = _fetch(model, card.commit, (*WEIGHTS_FILES, *of_modules))
    if not _has_weights(folder):
        raise make_no_safetensors_error(model)
    return folder


def make_no_safetensors_error(place: str) -> InputError:
    problem = f"`{place}` has no {WEIGHTS_FILE}, and weights in other formats can run code"
    return InputError(problem, fix="use a copy of the model that is saved as safetensors")


def _has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in WEIGHTS_FILES)


def _fetch(model: str, revision: str | None, files: Sequence[str]) -> Path:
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
        raise HubUnreachableError(
            problem, fix="connect to it, or name a folder that holds the model"
        ) from None
