"""Reading what sentence-transformers adds to a model: its list of modules, its prompt and its limit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from layers.errors import InputError
from layers.kinds.pretrained.card import SentenceModule
from layers.kinds.pretrained.files import read_json

KINDS = get_args(SentenceModule.model_fields["kind"].annotation)
PLAIN_TRANSFORMER = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
"""The sentence-transformers settings of a first module that just gives a vector for each piece of a text."""
FOLLOWED_SETTINGS = ("max_seq_length", "do_lower_case", "unpad_inputs")
"""The settings of sentence-transformers' first module that may have any value: they are obeyed, or change nothing."""


@dataclass(frozen=True)
class SentenceSettings:
    modules: list[SentenceModule] = field(default_factory=list)
    prompt: str = ""
    limit: int | None = None
    lower_case: bool = False


def find_module_class(kind: str) -> Any:
    from sentence_transformers.sentence_transformer import modules

    return getattr(modules, kind)


def read_sentence_settings(model: str, folder: Path) -> SentenceSettings:
    """Read what sentence-transformers saved with a model. The settings are empty unless it saved an embedder."""
    listed = read_json(folder / "modules.json")
    about = read_json(folder / "config_sentence_transformers.json")
    if not listed or about.get("model_type", "SentenceTransformer") != "SentenceTransformer":
        return SentenceSettings()
    first, *rest = listed
    settings = read_json(folder / "sentence_bert_config.json")
    if _kind_of(first) != "Transformer":
        raise _make_unsupported_error(model, f"module {first['type']}")
    for key, value in settings.items():
        if value and key not in FOLLOWED_SETTINGS and value != PLAIN_TRANSFORMER.get(key):
            raise _make_unsupported_error(model, f"setting `{key}`")
    if about.get("truncate_dim"):
        raise _make_unsupported_error(model, "setting `truncate_dim`")
    return SentenceSettings(
        [_read_module(model, folder, entry) for entry in rest],
        prompt=about.get("prompts", {}).get(about.get("default_prompt_name")) or "",
        limit=settings.get("max_seq_length"),
        lower_case=bool(settings.get("do_lower_case")),
    )


def _kind_of(entry: dict[str, Any]) -> str | None:
    """Return the class name of an entry in `modules.json`, or `None` if the class is not from sentence-transformers."""
    package, *_, name = entry["type"].split(".")
    return str(name) if package == "sentence_transformers" else None


def _read_module(model: str, folder: Path, entry: dict[str, Any]) -> SentenceModule:
    kind, path = _kind_of(entry), Path(entry["path"])
    if kind is None or kind not in KINDS or path.is_absolute() or ".." in path.parts:
        raise _make_unsupported_error(model, f"module {entry['type']}")
    options = find_module_class(kind).load_config(str(folder), subfolder=entry["path"], local_files_only=True)
    options = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
    return SentenceModule.parse({"kind": kind, "options": options, "folder": entry["path"]})


def _make_unsupported_error(model: str, what: str) -> InputError:
    fix = f"use a model that is a plain transformer, followed by modules among {', '.join(KINDS)}"
    return InputError(f"`{model}` needs the sentence-transformers {what}, which is not supported", fix=fix)
