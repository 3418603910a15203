"""Choosing and building transformers' classes from settings that may come from anyone's checkpoint.

Settings only choose among the library's own classes, and building one makes no request.
"""

import importlib
import inspect
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from layers.errors import InputError

LOADING_KEYS = ("auto_map", "quantization_config", "transformers_weights", "name_or_path")
"""Config keys that could make transformers fetch code or read other files.

Private keys and those with `implementation` in their name could too.
"""
UNUSED_KEYS = ("id2label", "label2id", "dtype", "torch_dtype")
DOWNLOADING_CALL = re.compile(
    r"^(?!\s*(?:>>>|\.\.\.|#)).*\b(?:hf_hub_download|snapshot_download|get_kernel|lazy_load_kernel)\(",
    re.MULTILINE,
)
"""Matches a line of code, outside examples and comments, that fetches a file or a compiled kernel from the hub."""

_switches = threading.RLock()
"""Held while the verbosity or the offline mode of Hugging Face's libraries is changed, since both are process-wide."""


def require_extra(*packages: str) -> None:
    """Raise `InputError` unless transformers, sentence-transformers and any further `packages` are installed."""
    if not all(map(find_spec, ("transformers", "sentence_transformers", *packages))):
        fix = "install it with `pip install 'stackfit[pretrained]'`"
        raise InputError("pretrained networks need the extra `pretrained`", fix=fix)


def import_transformers() -> Any:
    require_extra()
    import transformers

    return transformers


def import_on_demand(module: str) -> Any:
    """Import a module of the `pretrained` folder on demand, so that checking other networks does not load torch."""
    return importlib.import_module(f"layers.kinds.pretrained.{module}")


def summarize_error(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:160] or type(error).__name__


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Within the block, hide transformers' progress bars, and its reports on heads that are left out."""
    logging = import_transformers().utils.logging
    with _switches:
        level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(level)
            if has_bars:
                logging.enable_progress_bar()


@contextmanager
def use_transformers(model: str) -> Iterator[Any]:
    """Yield the transformers library, quiet and offline.

    An error in the block becomes an `InputError` about `model`.
    """
    with silence_transformers():
        from huggingface_hub import constants

        was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
        try:
            yield import_transformers()
        except InputError:
            raise
        except Exception as error:  # what transformers raises depends on what it meets
            fix = "use a whole copy of the model, as `save_pretrained` writes it, or another model"
            raise InputError(f"`{model}` cannot be read: {summarize_error(error)}", fix=fix) from None
        finally:
            constants.HF_HUB_OFFLINE = was_offline


def drop_loading_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the config keys that say how to load a model, and keep those that say what the model is."""
    return {
        key: value
        for key, value in settings.items()
        if key not in (*LOADING_KEYS, *UNUSED_KEYS)
        and not key.startswith("_")
        and "implementation" not in key
    }


def choose_model_class(model: str, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """Choose transformers' class for a model without a head, and build its config. Returns both."""
    library, options = import_transformers(), drop_loading_keys(settings)
    family = options.pop("model_type", None)
    if family not in library.CONFIG_MAPPING or str(family).startswith("timm"):
        problem = f"`{model}` is not of a type that transformers defines, and a model's own code is never run"
        raise InputError(
            problem, fix="use one whose config.json has a `model_type` such as bert, dinov2 or resnet"
        )
    config_class = library.CONFIG_MAPPING[family]
    if config_class.sub_configs or config_class not in library.MODEL_MAPPING:
        problem = f"`{model}` is made of several models, or is a part of one ({family})"
        raise InputError(problem, fix="use a single encoder of text, images or sound")
    _check_no_downloads(model, library.MODEL_MAPPING[config_class])
    return library.MODEL_MAPPING[config_class], config_class(**options)


def build_preprocessor(model: str, settings: Mapping[str, Any]) -> Any:
    """Build an image processor or a feature extractor from its settings."""
    with use_transformers(model) as library:
        name = str(settings.get("image_processor_type") or settings.get("feature_extractor_type"))
        # Those that work with Pillow give the same pixels whether torchvision is installed or not.
        kind = getattr(library, f"{name}Pil", None) or getattr(library, name)
        if getattr(kind, "is_dummy", False):
            problem = f"`{model}` prepares its input with {name}, which needs torchvision or torchaudio"
            raise InputError(problem, fix="install that package, or use another model")
        if not issubclass(kind, library.ImageProcessingMixin | library.FeatureExtractionMixin):
            raise InputError(f"`{name}` prepares neither images nor sound", fix="use another copy")
        _check_no_downloads(model, kind)
        return kind.from_dict(drop_loading_keys(settings))


def _check_no_downloads(model: str, kind: type) -> None:
    if _has_download_call(kind):
        problem = f"`{model}` needs {kind.__name__}, which fetches files or code from the hub when it runs"
        raise InputError(problem, fix="use a model of another family")


@cache
def _has_download_call(kind: type) -> bool:
    """Whether the source of a class's module has a call that downloads from the hub."""
    return bool(DOWNLOADING_CALL.search(inspect.getsource(importlib.import_module(kind.__module__))))
