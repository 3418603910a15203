"""A target that is the next character or word of running text."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import polars as pl

from layers.graph import Target
from trainer.data.codes import codes_of
from trainer.data.rows import Field, Ragged, Rows, lengths_of, steps_of
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers, load_packaged_body
from trainer.tasks.abilities import Generates, GenerationOptions
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.classes.encoder import MAX_CLASSES
from trainer.tasks.recipe import Recipe

if TYPE_CHECKING:
    from trainer.inference.model import Model

TOKENS, TEXT = "tokens", "text"
"""The names of a next-token model's input and of its target."""
UNKNOWN = "(unknown)"
PATTERNS = {"character": r"(?s).", "word": r"\w+(?:['\x{2019}]\w+)*|\n|[^\w\s]"}
NARROW_ABOVE = 1000
"""Above this vocabulary size the head takes most of the time, so the default network puts a small dense layer before
it.
"""

Unit = Literal["character", "word"]


def split_tokens(texts: pl.Series, unit: Unit) -> pl.Series:
    """Split each text into characters or words. Words keep their case, and each sign and line end counts as a word."""
    return texts.str.extract_all(PATTERNS[unit])


class NextTokenEncoder(Generates, kind="next_token"):
    """Encodes the token that follows each step of a text. Code 0 is the unknown token, and the vocabulary counts
    from 1."""

    unit: Unit
    vocabulary: list[str]

    @classmethod
    def from_counts(cls, counts: Counter[str], unit: Unit) -> Self:
        """Make an encoder of the commonest tokens. Words that occur only once are left out, unless all do."""
        ranked = sorted(counts, key=lambda token: (-counts[token], token))[: MAX_CLASSES - 1]
        common = [token for token in ranked if unit == "character" or counts[token] > 1]
        return cls(name=TEXT, timeline=TOKENS, unit=unit, vocabulary=common or ranked)

    def _join(self, labels: Sequence[str]) -> str:
        if self.unit == "character":
            return "".join(labels)
        return re.sub(r" (?=[\n.,;:!?)])|(?<=[\n(]) ", "", " ".join(labels))

    def signature(self) -> Target:
        return Target("next_token", (UNKNOWN, *self.vocabulary), timeline=self.timeline)

    def treatment(self) -> str:
        return f"the next {self.unit}, one of {len(self.vocabulary):,}"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        codes = codes_of(steps_of(rows.column(self.name)), self.vocabulary, first=1).astype(np.int64)
        return EncodedTarget(Ragged(codes, lengths_of(rows.column(self.name))), self.signature().labels)

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        is_large = len(self.vocabulary) > NARROW_ABOVE
        narrowing = [{"type": "dense", "name": "narrow", "units": 96}] if is_large else []
        return [*load_packaged_body("lstm"), *narrowing, "head"]

    def recipe(self) -> Recipe:
        return Recipe(largest_batch=32, most_epochs=20, augmentation={"unknown": 0.0})

    def generate(self, model: "Model", prompt: str, options: GenerationOptions) -> str:
        from trainer.tasks.next_token.generation import continue_prompt

        tokens = continue_prompt(model, prompt, options)
        return self._join([prompt, *tokens] if prompt else tokens)
