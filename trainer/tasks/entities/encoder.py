"""A target with a tag for each word. If the tags mark spans, predictions give them as entities of the raw text."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Self

import numpy as np
import polars as pl
import regex

from trainer.config.data import DataConfig
from trainer.data.codes import count_labels
from trainer.data.rows import Array, Indices, Rows, TrainingField, as_lists, lengths_of, steps_of
from trainer.inputs.base import InputEncoder
from trainer.tasks.abilities import TagsText
from trainer.tasks.classes.encoder import ClassEncoder
from trainer.tasks.classes.spans import NO_SPAN, SpanFinder, find_span_notation
from trainer.tasks.entities.words import WordSplitter

ENTITY = pl.Struct(
    {"text": pl.String, "type": pl.String, "start": pl.Int64, "end": pl.Int64, "confidence": pl.Float64}
)
CHUNK = regex.compile(r"\S+")


class TagEncoder(ClassEncoder, TagsText, kind="tags"):
    """Encodes the tags of lists of words as classes.

    To predict, a text is split as the training words were. The target's column still has one tag for each stretch
    between spaces, so that it lines up with a text whose words are parted already.
    """

    is_fallback = False

    splitter: WordSplitter | None = None
    """How to split a text further than at its spaces. `None` if the tags mark no spans, or other inputs share the
    steps.
    """

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return (
            field.type == "tokens" and field.timeline is not None and _holds_words(field.rows, field.timeline)
        )

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        encoder = super().fit(field, inputs, data)
        if (
            not find_span_notation(encoder.labels)
            or sum(None in (each.signature().shape or ()) for each in inputs) > 1
        ):
            return encoder
        words = steps_of(field.rows.column(str(field.timeline))[field.training])
        return encoder.clone(splitter=WordSplitter.learn(count_labels(words.filter(words != ""))))

    @property
    def text_input(self) -> str | None:
        return self.timeline if find_span_notation(self.labels) else None

    @property
    def _places(self) -> str:
        """The column that `split_texts` adds: each row's text, with where each word starts and which chunk it is in."""
        return f"{self.timeline} (in its text)"

    def split_texts(self, rows: Rows) -> Rows:
        cells, words, places = rows.column(str(self.timeline)), [], []
        for cell in cells.to_list():
            is_list = isinstance(cell, list)
            own, starts, chunks = _place_words(cell) if is_list else self._split_text(cell or "")
            words.append(own)
            places.append(
                {"text": " ".join(cell) if is_list else cell or "", "starts": starts, "chunks": chunks}
            )
        dtype = pl.Struct({"text": pl.String, "starts": pl.List(pl.Int64), "chunks": pl.List(pl.Int64)})
        columns = pl.Series(cells.name, words, pl.List(pl.String)), pl.Series(self._places, places, dtype)
        return replace(rows, table=replace(rows.table, frame=rows.table.frame.with_columns(*columns)))

    def _split_text(self, text: str) -> tuple[list[str], list[int], list[int]]:
        words, starts, chunks = [], [], []
        for number, chunk in enumerate(CHUNK.finditer(text)):
            start = chunk.start()
            for word in self.splitter.split(chunk[0]) if self.splitter else [chunk[0]]:
                words.append(word)
                starts.append(start)
                chunks.append(number)
                start += len(word)
        return words, starts, chunks

    def complete_predictions(
        self, table: pl.DataFrame, values: Array, answers: Array, rows: Rows
    ) -> pl.DataFrame:
        if self._places not in rows:
            return table
        places, words = rows.column(self._places).struct, rows.column(str(self.timeline))
        owners = np.repeat(np.arange(len(rows)), lengths_of(words))
        notation = find_span_notation(self.labels)
        finder = notation and SpanFinder(self.labels, notation)
        is_outside = finder.types[answers] == NO_SPAN if finder else np.zeros(len(answers), bool)
        kept = _choose_words(owners, steps_of(places["chunks"]).to_numpy(), is_outside)
        tags = as_lists(steps_of(table[self.name])[kept], np.bincount(owners[kept], minlength=len(rows)))
        if finder is None:
            return table.with_columns(tags)
        starts, texts = steps_of(places["starts"]).to_list(), places["text"].to_list()
        ends = (np.array(starts) + steps_of(words).str.len_chars().to_numpy()).tolist()
        chances, entities = (
            values[np.arange(len(answers)), answers],
            [list[dict[str, object]]() for _ in texts],
        )
        spans = finder.find(answers, owners)
        for first in np.flatnonzero(spans[:, 0] != NO_SPAN):
            (kind, stop), row = spans[first], owners[first]
            start, end = starts[first], ends[stop - 1]
            found = (
                texts[row][start:end],
                finder.type_names[kind],
                start,
                end,
                float(chances[first:stop].min()),
            )
            entities[row].append(dict(zip(ENTITY.to_schema(), found, strict=True)))
        name = f"{self.name}_entities"
        table = table.with_columns(tags)
        column = pl.Series(f"{name}_" if name in table else name, entities, pl.List(ENTITY))
        return table.insert_column(table.get_column_index(self.name) + 1, column)


def _holds_words(rows: Rows, name: str) -> bool:
    return name in rows.table.frame and rows.column(name).dtype == pl.List(pl.String)


def _place_words(words: list[str]) -> tuple[list[str], list[int], list[int]]:
    """Place the words of a list in the text that joins them by single spaces. Each is a chunk of its own."""
    *starts, _ = accumulate((len(word) + 1 for word in words), initial=0)
    return words, starts, list(range(len(words)))


def _choose_words(owners: Indices, chunks: Array, is_outside: Array) -> Indices:
    """For each stretch between spaces, choose the word whose tag stands for it: its first in a span, or else its first."""
    is_first = (np.diff(owners, prepend=-1) != 0) | (np.diff(chunks, prepend=-1) != 0)
    chosen: Indices = np.lexsort([is_outside, is_first.cumsum()])[is_first]
    return chosen
