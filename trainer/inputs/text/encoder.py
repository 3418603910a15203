"""Sequences of tokens, from a column that holds a text or a list for each sample."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import cycle, islice
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from layers.export.builder import STRING
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.codes import codes_of, count_labels
from trainer.data.rows import (
    Array,
    Field,
    Ragged,
    Rows,
    TrainingField,
    as_lists,
    lengths_of,
    steps_of,
)
from trainer.data.tally import Tally
from trainer.inputs.abilities import (
    AFTER_PRETRAINED,
    CanBePaired,
    HasVocabulary,
    HasWords,
)
from trainer.inputs.base import Augmentation, InputEncoder, Layers, load_packaged_body
from trainer.inputs.measures import Measure
from trainer.inputs.pieces.coverage import choose_default_model
from trainer.inputs.pieces.encoder import PieceEncoder
from trainer.inputs.ports import EXAMPLE_STEPS, CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes
from trainer.inputs.text.settings import TokenAugmentations
from trainer.inputs.text.tokenizer import TOKEN_PATTERN, make_portable, split_text, split_units

LEAST_COUNT = 2
"""A token must occur this many times in training to enter the vocabulary. Rarer ones become the unknown token.

That trains the unknown token's embedding, and keeps one-off names out of checkpoints.
"""
MAX_VOCABULARY = 50_000
HIDDEN_SHARE = 0.03
COMMON_SHARE = 0.1
"""This share of the vocabulary, from its top, counts as common. Other texts of the same kind use it about as much."""


class TextEncoder(HasVocabulary, CanBePaired, HasWords, kind="text"):
    """An input of token codes, from texts or lists of tokens. Code 0 is unknown, and the vocabulary counts from 1."""

    default_steps = 3000

    vocabulary: list[str]
    pattern: str | None
    """The regular expression that finds the tokens of a normalised (NFKC), lower-case text. `None` for lists."""
    unit: Literal["character", "word"] | None = None
    """What `data.units` splits a text into, in place of the `pattern`."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        is_steps_of_labels = field.type == "category" and field.is_list
        return is_steps_of_labels or (field.type in ("text", "tokens") and not field.is_array)

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (encoder,) = cls.fit_with_one_vocabulary(fields, data)
        return encoder

    @classmethod
    def fit_with_one_vocabulary(cls, fields: Sequence[TrainingField], data: DataConfig) -> list[Self]:
        encoders = [
            cls(
                name=field.name,
                pattern=None if field.is_list else TOKEN_PATTERN,
                unit=None if field.is_list else data.units.get(field.name),
                vocabulary=[],
            )
            for field in fields
        ]
        counts: Counter[str] = Counter()
        for encoder, field in zip(encoders, fields, strict=True):
            counts.update(count_labels(steps_of(encoder._split(field.column))))
        ranked = sorted(counts, key=lambda token: (-counts[token], token))[:MAX_VOCABULARY]
        vocabulary = [token for token in ranked if counts[token] >= LEAST_COUNT]
        return [each.clone(vocabulary=vocabulary) for each in encoders]

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> InputEncoder | None:
        return PieceEncoder.for_model(card, field, by_word=not self.pattern) if card.tokenizer else None

    def code_labels(self) -> list[str]:
        return self.vocabulary

    def signature(self) -> Input:
        return Input(shape=[None], levels=[len(self.vocabulary) + 1])

    def _split(self, cells: pl.Series) -> pl.Series:
        if self.unit:
            return split_units(cells, self.unit)
        return split_text(cells, self.pattern) if self.pattern else cells

    def _read_tokens(self, rows: Rows) -> pl.Series:
        return self._split(rows.column(self.name))

    @property
    def _joiner(self) -> str:
        return "" if self.unit == "character" else " "

    def _encode_tokens(self, tokens: pl.Series) -> Array:
        return codes_of(tokens, self.vocabulary, first=1)

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        lists = self._read_tokens(rows)
        lengths = rows.step_counts(lists)
        tally.empty_sequences += Counter({self.name: int((lengths == 0).sum())})
        tokens = steps_of(lists)
        codes = self._encode_tokens(tokens)
        if self.unit == "character" and not codes.all():  # unknown words are usual, but letters are not
            tally.unseen_values[self.name] += count_labels(tokens.filter(codes == 0))
        return Ragged(codes, lengths)

    def treatments(self) -> dict[str, str]:
        noun = f"text by {self.unit}" if self.unit else "text" if self.pattern else "tokens"
        return {self.name: f"{noun}, vocabulary of {len(self.vocabulary):,}"}

    def default_layers(self) -> Layers:
        return load_packaged_body("rnn_text")

    def pretrained_layers(self, read_rows: Callable[[], Rows] | None = None) -> Layers | None:
        if self.unit == "character":  # a published model reads whole words
            return None
        model = choose_default_model(read_rows().column(self.name) if read_rows else None)
        encoder = {"type": "pretrained", "model": model}
        if self.pattern:
            return [encoder, *AFTER_PRETRAINED]
        return [encoder | {"output": "steps"}, *load_packaged_body("rnn_text")[1:]]

    def pair_layers(self, other: InputEncoder, read_rows: Callable[[], Rows]) -> Layers | None:
        """Compare the two embeddings by their product and distance. Each also counts alone, as a title does."""
        if not (self.pattern and isinstance(other, TextEncoder) and other.pattern):
            return None
        texts = pl.concat([read_rows().column(each.name) for each in (self, other)])
        both = ["pretrained", "pretrained_2"]
        return [
            {"type": "pretrained", "name": both[0], "from": self.name, "model": choose_default_model(texts)},
            {"type": "shared", "name": both[1], "from": other.name, "layer": both[0]},
            {"type": "multiply", "from": both},
            {"type": "subtract", "from": both},
            "abs",
            {"type": "concat", "from": ["multiply", "abs", *both]},
            *AFTER_PRETRAINED,
            {"type": "dense", "name": "comparison", "units": 128},
            {"type": "relu", "name": "compared"},
        ]

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        return {"unknown": HIDDEN_SHARE}

    def augmentation(self, config: AugmentConfig) -> Augmentation | None:
        if not (share := TokenAugmentations.of(config).unknown):
            return None
        return lambda codes: codes.masked_fill(codes.float().uniform_() < share, 0)

    def ports(self) -> list[Port]:
        def read(rows: Rows) -> Ragged:
            lists = self._read_tokens(rows)
            return Ragged(steps_of(lists).cast(pl.String).fill_null("").to_numpy(), lengths_of(lists))

        example = list(islice(cycle(self.vocabulary or ["unknown"]), EXAMPLE_STEPS))
        if self.pattern is None or self.unit:
            meaning = f"a {self.unit or 'token'} for each step, spelt as in training"
            return [Port(self.name, STRING, (None,), meaning, read, example)]
        meaning = (
            "the tokens of a text: normalise it (NFKC), put it in lower case, and find all matches of the "
            "metadata's `token_pattern`"
        )
        return [Port(self.name, STRING, (None,), meaning, read, example, make_portable(self.pattern))]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        return onnx.look_up(ports[0], self.name, self.vocabulary, self._encode_tokens)

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        return [reading.codes(self.name, self.vocabulary, self._encode_tokens)]

    def probe(self, probes: Probes) -> Probe:
        lists = as_lists(probes.labels(self.name, self.vocabulary, probes.steps), probes.lengths)
        return {self.name: lists.list.join(self._joiner) if self.pattern else lists}

    def measure(self, field: Field) -> Iterator[Measure]:
        assert isinstance(field, Ragged)
        yield from super().measure(field)
        is_common = (field.values > 0) & (field.values <= COMMON_SHARE * len(self.vocabulary))
        counts = np.bincount(np.repeat(np.arange(len(field)), field.lengths), is_common, len(field))
        yield Measure(self.name, pl.Series(counts / field.lengths.clip(min=1)), "share of common words")

    def spell_steps(self, row: Rows, sample: Array) -> list[str]:
        return steps_of(self._read_tokens(row)).cast(pl.String).fill_null("").to_list()

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        return {self.name: self._joiner.join(self.preview_steps(sample))} if self.name in wanted else {}

    def preview_steps(self, sample: Array) -> list[str]:
        return [self.vocabulary[code - 1] if code else "(unknown)" for code in sample.tolist()]
