"""Text as pieces: the subword tokens of a pretrained model's tokenizer."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard, PieceTokenizer
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField, as_lists, steps_of, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import HasWords
from trainer.inputs.measures import Measure
from trainer.inputs.pieces.coverage import FOREIGN_SHARE, MULTILINGUAL_MODEL, load_splitter, measure_coverage
from trainer.inputs.ports import EXAMPLE_STEPS, Port
from trainer.inputs.probes import Probe, Probes

PIECES_PER_WORD = 16
PROBE_WORDS = ("the", "river", "unbelievably", "42", "naïve", "?")


class PieceEncoder(HasWords, kind="pieces"):
    """A text input for a pretrained model: the ids of each text's pieces (subword tokens), with special tokens added.

    A list of words keeps one step for each word, so that tags line up. Each step holds the ids of the word's pieces,
    each increased by 1, and is padded with zeros.
    """

    default_steps = 3000

    card: ModelCard
    by_word: bool
    unknown_share: float = 0.0
    """The share of the pieces of the training texts that the tokenizer does not know."""
    cuts_lists: bool = False
    """Whether a list of words is truncated at the model's length limit. If false, a long list is read in windows."""

    @classmethod
    def for_model(cls, card: ModelCard, field: TrainingField, *, by_word: bool) -> Self:
        """Make the encoder for a published model.

        Raises `InputError` if the model cannot read most of the training texts.
        """
        assert card.tokenizer is not None
        coverage = measure_coverage(card.tokenizer, field.column)
        if (unread := max(coverage.unknown_pieces, coverage.unknown_characters)) > 0.5:
            model = card.source.model
            other = "" if model == MULTILINGUAL_MODEL else f", such as {MULTILINGUAL_MODEL}"
            raise InputError(
                f"`{model}` cannot read most of `{field.name}`: {unread:.0%} of it becomes the unknown piece",
                fix=f"use `network=auto`, or a model that knows its script{other}",
            )
        return cls(name=field.name, card=card, by_word=by_word, unknown_share=coverage.unknown_pieces)

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        raise TypeError("pieces are not learnt: a text's `prepared_for` gives this encoder")

    @property
    def _tokenizer(self) -> PieceTokenizer:
        assert self.card.tokenizer is not None
        return self.card.tokenizer

    @cached_property
    def _splitter(self) -> Any:
        return load_splitter(self._tokenizer)

    def signature(self) -> Input:
        if self.by_word:
            return Input(shape=[None, PIECES_PER_WORD], standardize=False)
        return Input(shape=[None], levels=[self._tokenizer.size])

    def _split_texts(self, texts: pl.Series) -> list[list[int]]:
        return [
            each.ids for each in self._splitter.encode_batch_fast(texts.to_list(), add_special_tokens=False)
        ]

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        encoded, cut = (self._encode_words if self.by_word else self._encode_texts)(rows)
        tally.shortened[self.name, f"to the model's {self._tokenizer.limit:,} pieces"] += cut
        return encoded

    def _encode_texts(self, rows: Rows) -> tuple[Ragged, int]:
        """Encode a column of texts, and count those that were cut to the model's limit."""
        tokenizer = self._tokenizer
        texts = self._split_texts(tokenizer.prompt + rows.column(self.name).cast(pl.String).fill_null(""))
        marked = list(map(tokenizer.mark, texts))
        codes = np.array([code for each in marked for code in each], np.int64)
        cut = sum(len(each) > tokenizer.room for each in texts)
        return Ragged(codes, np.array(list(map(len, marked)), np.intp)), cut

    def _encode_words(self, rows: Rows) -> tuple[Ragged, int]:
        """Encode a column of lists of words, and count those that were cut to the model's limit."""
        lists = rows.column(self.name)
        lengths, words = rows.step_counts(lists), steps_of(lists).cast(pl.String).fill_null("")
        codes = np.zeros((len(words), PIECES_PER_WORD), np.float32)
        # Some tokenizers mark the start of a word by the space before it.
        for slots, pieces in zip(codes, self._split_texts(" " + words), strict=True):
            slots[: len(pieces)] = np.add(pieces[:PIECES_PER_WORD], 1)
        encoded = Ragged(codes, lengths)
        return encoded, self._cut_to_limit(encoded) if self.cuts_lists else 0

    def _cut_to_limit(self, lists: Ragged) -> int:
        """Clear the pieces beyond the model's limit, and count the lists that had any."""
        cut = 0
        for start, length in zip(lists.starts, lists.lengths, strict=True):
            sample = lists.values[start : start + length].reshape(-1)
            excess = np.flatnonzero(sample)[self._tokenizer.room :]
            sample[excess] = 0
            cut += bool(len(excess))
        return cut

    def treatments(self) -> dict[str, str]:
        unknown = f", {self.unknown_share:.0%} of them unknown" if self.unknown_share > FOREIGN_SHARE else ""
        noun = "tokens" if self.by_word else "text"
        return {self.name: f"{noun}, in the pieces of {self.card.source.model}{unknown}"}

    def _export_tokenizer(self) -> str:
        """Serialise the tokenizer for an export's callers.

        For whole texts, it adds the prompt and cuts to the limit.
        """
        from tokenizers import normalizers

        tokenizer, splitter = self._tokenizer, load_splitter(self._tokenizer)
        if self.by_word:
            return tokenizer.definition
        if tokenizer.prompt:
            own = [] if splitter.normalizer is None else [splitter.normalizer]
            splitter.normalizer = normalizers.Sequence([normalizers.Prepend(tokenizer.prompt), *own])
        splitter.enable_truncation(tokenizer.limit, direction="left" if tokenizer.keeps_end else "right")
        return str(splitter.to_str())

    def ports(self) -> list[Port]:
        tokenizer = self._tokenizer
        if self.by_word:
            meaning = (
                f"for each word, with a space before it, the ids plus 1 of its first {PIECES_PER_WORD} pieces by the "
                "metadata's `tokenizers`, then zeros"
            ) + (f"; at most {tokenizer.room} pieces in a sample" if self.cuts_lists else "")
            example: Any = [[1, *[0] * (PIECES_PER_WORD - 1)]] * EXAMPLE_STEPS
        else:
            meaning = (
                f"a text's ids by the metadata's `tokenizers`, with special tokens; at most {tokenizer.limit}"
            )
            example = [*tokenizer.opening, *[0] * EXAMPLE_STEPS][:EXAMPLE_STEPS]
        shape = tuple(self.signature().shape or ())
        return [
            Port(
                self.name,
                "int64",
                shape,
                meaning,
                lambda rows: self.encode(rows, Tally()),
                example,
                tokenizer=self._export_tokenizer(),
            )
        ]

    def probe(self, probes: Probes) -> Probe:
        lists = as_lists(probes.labels(self.name, PROBE_WORDS, probes.steps), probes.lengths)
        return {self.name: lists if self.by_word else lists.list.join(" ")}

    def measure(self, field: Field) -> Iterator[Measure]:
        assert isinstance(field, Ragged)
        yield Measure(self.name, pl.Series(field.lengths), "length")

    def blank(self, field: Field, usual: Array) -> Array:
        """Put the unknown piece in place of each word or piece. The model's special tokens stay."""
        tokenizer, values = self._tokenizer, values_of(field)
        unknown = tokenizer.padding if tokenizer.unknown is None else tokenizer.unknown
        if self.by_word:
            return np.pad(np.array([unknown + 1], values.dtype), (0, PIECES_PER_WORD - 1))
        return np.where(np.isin(values, [*tokenizer.opening, *tokenizer.closing]), values, unknown)

    def spell_steps(self, row: Rows, sample: Array) -> list[str]:
        return self.preview_steps(sample)

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        if self.name not in wanted:
            return {}
        if self.by_word:
            return {self.name: " ".join(self.preview_steps(sample))}
        return {self.name: self._splitter.decode(sample.tolist())}

    def preview_steps(self, sample: Array) -> list[str]:
        steps = [word[word > 0].astype(int) - 1 for word in sample] if self.by_word else sample[:, None]
        return [self._splitter.decode(step.tolist(), skip_special_tokens=False).strip() for step in steps]
