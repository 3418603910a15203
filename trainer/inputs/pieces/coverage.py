"""Measuring how much of some texts a tokenizer can read, and choosing the default model for text by that."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from layers.kinds.pretrained.card import ModelSource, PieceTokenizer
from layers.kinds.pretrained.hub import read_card
from layers.kinds.pretrained.library import require_extra

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
"""The default model for English: 23 million weights, Apache 2.0. Its sentence embeddings need no fine-tuning."""
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The default model for over 50 other languages, and for emoji: 118 million weights, Apache 2.0."""
FOREIGN_SHARE = 0.01
"""The English model does not suit texts in which more than this share of the pieces are foreign to it."""
TEXTS_MEASURED = 2000


@dataclass(frozen=True)
class PieceShares:
    """The shares of some texts that a tokenizer cannot read well."""

    unknown_pieces: float
    unknown_characters: float
    """The share of the characters that lie in unknown pieces. In a script without spaces, one may be a whole phrase."""
    foreign_pieces: float
    """The share of the pieces (subword tokens) that are unknown, or are a single letter of a non-ASCII script."""


def load_splitter(tokenizer: PieceTokenizer) -> Any:
    require_extra()
    from tokenizers import Tokenizer

    return Tokenizer.from_str(tokenizer.definition)


def measure_coverage(tokenizer: PieceTokenizer, column: pl.Series) -> PieceShares:
    """Measure how much of a column of texts, or of lists of words, the tokenizer cannot read."""
    column = column.sample(min(len(column), TEXTS_MEASURED), seed=0)
    if isinstance(column.dtype, pl.List):
        column = column.cast(pl.List(pl.String)).list.join(" ")
    texts = column.cast(pl.String).drop_nulls().to_list()
    split = load_splitter(tokenizer).encode_batch(texts, add_special_tokens=False)
    pieces = [
        (code == tokenizer.unknown, text[start:end])
        for text, each in zip(texts, split, strict=True)
        for code, (start, end) in zip(each.ids, each.offsets, strict=True)
    ]
    unknown = [source for is_unknown, source in pieces if is_unknown]
    letters = [
        source
        for is_unknown, source in pieces
        if not is_unknown and len(source) == 1 and source.isalpha() and not source.isascii()
    ]
    count, characters = len(pieces) or 1, sum(len(source) for _, source in pieces) or 1
    return PieceShares(
        len(unknown) / count, sum(map(len, unknown)) / characters, len(unknown + letters) / count
    )


def choose_default_model(column: pl.Series | None) -> str:
    """Choose the English model, unless its tokenizer finds too much in the column's texts foreign."""
    if column is None:
        return ENGLISH_MODEL
    tokenizer = read_card(ModelSource(model=ENGLISH_MODEL)).tokenizer
    assert tokenizer is not None
    is_english = measure_coverage(tokenizer, column).foreign_pieces <= FOREIGN_SHARE
    return ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL
