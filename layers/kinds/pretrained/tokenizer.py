"""Reading a model's tokenizer into the one form that checkpoints and exported models can hold."""

from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.kinds.pretrained.card import ModelCard, PieceTokenizer
from layers.kinds.pretrained.library import import_on_demand, import_transformers
from layers.kinds.pretrained.sentences import SentenceSettings

USUAL_LIMIT = 512
"""The most pieces in a text, for a model that states no limit."""
NO_LIMIT = 10**9
"""A tokenizer that states a limit of this size or more has none."""
PROBE_TEXTS = ("The river was unbelievably cold, wasn't it?", "a", " Naïve  42\n你好 🎉 ", "good film " * 4)


def load_tokenizer(folder: Path, *, lower_case: bool) -> Any:
    """Load a model's tokenizer with transformers. `lower_case` makes it put texts in lower case first."""
    from tokenizers import normalizers

    tokenizer = import_transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if lower_case:
        backend = tokenizer.backend_tokenizer
        own = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    return tokenizer


def read_tokenizer(card: ModelCard, folder: Path, sentences: SentenceSettings) -> PieceTokenizer:
    """Convert a model's tokenizer to the stored form.

    Raises `InputError` if that form would split texts differently.
    """
    model, own = card.source.model, load_tokenizer(folder, lower_case=sentences.lower_case)
    backend = (
        own.backend_tokenizer if hasattr(own, "backend_tokenizer") else _build_byte_tokenizer(model, own)
    )
    if backend.get_vocab_size() <= len(own.all_special_ids):
        raise InputError(f"`{model}` has no tokenizer", fix="save the tokenizer beside it")
    backend.no_padding()
    backend.no_truncation()
    marked = backend.encode("a")
    unmarked = [index for index, sequence in enumerate(marked.sequence_ids) if sequence is not None]
    prompt = backend.encode(sentences.prompt).ids if sentences.prompt else []
    tokenizer = PieceTokenizer(
        definition=backend.to_str(),
        size=backend.get_vocab_size(),
        limit=_find_limit(card, sentences.limit or own.model_max_length),
        opening=marked.ids[: unmarked[0]],
        closing=marked.ids[unmarked[-1] + 1 :],
        padding=own.pad_token_id or 0,
        unknown=own.unk_token_id,
        keeps_end=own.truncation_side == "left",
        prompt=sentences.prompt,
        prompt_length=len(prompt) - sum(code in own.all_special_ids for code in prompt[-1:]),
    )
    ours = [tokenizer.mark(backend.encode(text, add_special_tokens=False).ids) for text in PROBE_TEXTS]
    if ours != own(list(PROBE_TEXTS), truncation=True, max_length=tokenizer.limit)["input_ids"]:
        raise _make_not_portable_error(model, own)
    return tokenizer


def _find_limit(card: ModelCard, stated: int) -> int:
    limits = [stated, import_on_demand("encoders").count_positions(card)]
    return min((int(each) for each in limits if each and 0 < each < NO_LIMIT), default=USUAL_LIMIT)


def _build_byte_tokenizer(model: str, own: Any) -> Any:
    """Build a `tokenizers` version of a tokenizer that has a piece for each byte, as ByT5's has."""
    from tokenizers import Tokenizer, decoders, models, processors

    vocabulary, pieces = own.get_vocab(), {chr(byte): f"<0x{byte:02X}>" for byte in range(256)}
    if vocabulary.keys() - own.get_added_vocab().keys() != pieces.keys():
        raise _make_not_portable_error(model, own)
    codes = {pieces.get(token, token): code for token, code in vocabulary.items()}
    backend = Tokenizer(models.BPE(codes, [], byte_fallback=True))
    backend.decoder = decoders.ByteFallback()
    backend.add_special_tokens(list(own.added_tokens_decoder.values()))
    template = ["$A" if token == "a" else token for token in own.convert_ids_to_tokens(own.encode("a"))]
    marks = [(token, codes[token]) for token in template if token != "$A"]
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=marks)
    return backend


def _make_not_portable_error(model: str, own: Any) -> InputError:
    problem = (
        f"`{model}` splits text with {type(own).__name__}, which is Python code that no checkpoint can hold"
    )
    return InputError(problem, fix="use a model whose tokenizer is a tokenizer.json")
