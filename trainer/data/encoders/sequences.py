"""Ragged inputs from columns that hold text or a list for each sample."""

from collections import Counter
from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from trainer.data.encoders.base import InputEncoder
from trainer.data.encoders.codes import codes_of, label_counts
from trainer.data.encoders.table import NumberColumn, encode_numbers
from trainer.data.rows import Indices, Ragged, Rows
from trainer.data.tally import Tally

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
TOKEN_PATTERN = rf"[\w--[{UNSPACED}]]+|\S"
"""A run of letters and digits, or else one character: a sign, or a letter of a script without spaces."""
LEAST_COUNT = 2
"""Rarer tokens are unknown. That trains the unknown token, and keeps one-off names out of checkpoints."""
MAX_VOCABULARY = 50_000
MAX_LENGTH = 100_000


def steps_of(lists: pl.Series) -> pl.Series:
    """The items of all the lists, one after another."""
    return lists.filter(lists.list.len().fill_null(0) > 0).explode()


def lengths_of(lists: pl.Series) -> Indices:
    lengths: Indices = lists.list.len().fill_null(0).to_numpy().astype(np.intp)
    return lengths


def _checked_lengths(lists: pl.Series, rows: Rows) -> Indices:
    lengths = lengths_of(lists)
    for row in np.flatnonzero(lengths > MAX_LENGTH)[:1]:
        problem = f"`{lists.name}` has {lengths[row]:,} steps, and the limit is {MAX_LENGTH:,}"
        raise InputError(problem, fix="cut it into shorter samples", place=rows.table.place(int(row)))
    return lengths


def split_text(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(pattern)


class Tokens(InputEncoder):
    """Code 0 is unknown, and the vocabulary counts from 1. Lists are taken as they are; text is split."""

    type: Literal["tokens"] = "tokens"
    vocabulary: list[str]
    pattern: str | None
    """For text: what a token is, once the text is normalised (NFKC) and in lower case."""

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        pattern = TOKEN_PATTERN if values.dtype == pl.String else None
        counts = label_counts(steps_of(split_text(values, pattern) if pattern else values))
        ranked = sorted(counts, key=lambda token: (-counts[token], token))[:MAX_VOCABULARY]
        return cls(
            name=values.name, pattern=pattern, vocabulary=[t for t in ranked if counts[t] >= LEAST_COUNT]
        )

    def signature(self) -> Input:
        return Input(shape=[None], levels=[len(self.vocabulary) + 1])

    def tokens(self, rows: Rows) -> pl.Series:
        values = rows.column(self.name)
        return split_text(values, self.pattern) if self.pattern else values

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        lists = self.tokens(rows)
        lengths, codes = _checked_lengths(lists, rows), codes_of(steps_of(lists), self.vocabulary, first=1)
        tally.empty_sequences += Counter({self.name: int((lengths == 0).sum())})
        return Ragged(codes, lengths)

    def treatments(self) -> dict[str, str]:
        return {self.name: f"{'text' if self.pattern else 'tokens'}, vocabulary of {len(self.vocabulary):,}"}


class Series(InputEncoder):
    """The number and date columns of a long table, with a step for each of its rows."""

    type: Literal["series"] = "series"
    columns: list[NumberColumn]

    def signature(self) -> Input:
        return Input(shape=[None, sum(column.width for column in self.columns)], standardize=True)

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        lengths = _checked_lengths(rows.column(self.columns[0].name), rows)
        steps = pl.DataFrame([steps_of(rows.column(column.name)) for column in self.columns])
        ends = np.cumsum(lengths)
        values = encode_numbers(
            self.columns,
            steps,
            tally,
            lambda step: rows.table.place(int(np.searchsorted(ends, step, "right"))),
        )
        return Ragged(values, lengths)

    def treatments(self) -> dict[str, str]:
        return {column.name: f"series: {column.treatment()}" for column in self.columns}
