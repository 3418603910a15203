"""Text as the pieces of a published model's tokenizer."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard, PieceTokenizer
from layers.kinds.pretrained.hub import require_extra
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Ragged, Rows, TrainingField, as_lists, steps_of
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder
from trainer.inputs.ports import EXAMPLE_STEPS, Port
from trainer.inputs.probes import Probe, Probes

PIECES_PER_WORD = 16
PROBE_WORDS = ("the", "river", "unbelievably", "42", "naïve", "?")


class PieceEncoder(InputEncoder, kind="pieces"):
    """A text is the codes of its pieces, with the model's marks around them.

    A list keeps a step for each word, so that tags line up: its pieces' codes plus 1, then zeros.
    """

    default_steps = 3000

    card: ModelCard
    by_word: bool

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        raise TypeError("pieces are not learnt: a text's `prepared_for` gives this encoder")

    @property
    def _tokenizer(self) -> PieceTokenizer:
        assert self.card.tokenizer is not None
        return self.card.tokenizer

    @cached_property
    def _splitter(self) -> Any:
        require_extra()
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self._tokenizer.definition)

    def signature(self) -> Input:
        if self.by_word:
            return Input(shape=[None, PIECES_PER_WORD], standardize=False)
        return Input(shape=[None], levels=[self._tokenizer.size])

    def _pieces(self, texts: pl.Series) -> list[list[int]]:
        return [
            each.ids for each in self._splitter.encode_batch_fast(texts.to_list(), add_special_tokens=False)
        ]

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        encoded, cut = (self._words if self.by_word else self._texts)(rows)
        tally.shortened[self.name, f"to the model's {self._tokenizer.limit:,} pieces"] += cut
        return encoded

    def _texts(self, rows: Rows) -> tuple[Ragged, int]:
        tokenizer, texts = self._tokenizer, self._pieces(rows.column(self.name).cast(pl.String).fill_null(""))
        marked = [[*tokenizer.opening, *each[: tokenizer.room], *tokenizer.closing] for each in texts]
        codes = np.array([code for each in marked for code in each], np.int64)
        return Ragged(codes, np.array(list(map(len, marked)), np.intp)), sum(
            len(each) > tokenizer.room for each in texts
        )

    def _words(self, rows: Rows) -> tuple[Ragged, int]:
        lists = rows.column(self.name)
        lengths, words = rows.step_counts(lists), steps_of(lists).cast(pl.String).fill_null("")
        codes = np.zeros((len(words), PIECES_PER_WORD), np.float32)
        # Some tokenizers mark the start of a word by the space before it.
        for slots, pieces in zip(codes, self._pieces(" " + words), strict=True):
            slots[: len(pieces)] = np.add(pieces[:PIECES_PER_WORD], 1)
        encoded, cut = Ragged(codes, lengths), 0
        for start, length in zip(encoded.starts, lengths, strict=True):
            sample = codes[start : start + length].reshape(-1)
            excess = np.flatnonzero(sample)[self._tokenizer.room :]
            sample[excess] = 0
            cut += bool(len(excess))
        return encoded, cut

    def treatments(self) -> dict[str, str]:
        return {
            self.name: f"{'tokens' if self.by_word else 'text'}, in the pieces of {self.card.source.model}"
        }

    def ports(self) -> list[Port]:
        tokenizer = self._tokenizer
        if self.by_word:
            meaning = (
                f"for each word, with a space before it, the ids plus 1 of its first {PIECES_PER_WORD} pieces by the "
                f"metadata's `tokenizers`, then zeros; at most {tokenizer.room} pieces in a sample"
            )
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
                tokenizer=tokenizer.definition,
            )
        ]

    def probe(self, probes: Probes) -> Probe:
        lists = as_lists(probes.labels(self.name, PROBE_WORDS, probes.steps), probes.lengths)
        return {self.name: lists if self.by_word else lists.list.join(" ")}

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        if self.name not in wanted:
            return {}
        text = (
            " ".join(self.preview_steps(sample)) if self.by_word else self._splitter.decode(sample.tolist())
        )
        return {self.name: text}

    def preview_steps(self, sample: Array) -> list[str]:
        steps = [word[word > 0].astype(int) - 1 for word in sample] if self.by_word else sample[:, None]
        return [self._splitter.decode(step.tolist(), skip_special_tokens=False).strip() for step in steps]
