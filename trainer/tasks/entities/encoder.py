"""A target with a tag for each word. If the tags mark spans, predictions give them as entities of the raw text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import regex

from trainer.config.data import DataConfig
from trainer.data.codes import count_labels
from trainer.data.rows import (
    Array,
    Indices,
    Rows,
    Split,
    TrainingField,
    as_lists,
    lengths_of,
    steps_of,
    values_of,
)
from trainer.inputs.base import InputEncoder
from trainer.tasks.abilities import ChoosesMonitor, TagsText
from trainer.tasks.classes.encoder import ClassEncoder
from trainer.tasks.classes.spans import NO_SPAN, SpanF1, SpanFinder, find_span_notation
from trainer.tasks.entities.words import WordSplitter

ENTITY = pl.Struct(
    {"text": pl.String, "type": pl.String, "start": pl.Int64, "end": pl.Int64, "confidence": pl.Float64}
)
CHUNK = regex.compile(r"\S+")


class PlacedWord(NamedTuple):
    word: str
    start: int
    end: int
    chunk: int
    """The number of the stretch between spaces that the word lies in."""


PLACED_WORD = pl.Struct({"word": pl.String, "start": pl.Int64, "end": pl.Int64, "chunk": pl.Int64})


class TagEncoder(ClassEncoder, TagsText, ChoosesMonitor, kind="tags"):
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

    def choose_monitor(self, validation: Split) -> str | None:
        """Choose `span_f1` if the rows have spans. It goes on rising after a few sure mistakes have raised the loss."""
        if (notation := find_span_notation(self.labels)) is None:
            return None
        types = SpanFinder(validation.samples.labels[self.name], notation).types
        return SpanF1.name if (types[values_of(validation.target(self.name))] != NO_SPAN).any() else None

    @property
    def text_input(self) -> str | None:
        return self.timeline if find_span_notation(self.labels) else None

    @property
    def _places(self) -> str:
        """The column that `split_texts` adds: each row's `text`, and its `words` with their places."""
        return f"{self.timeline} (in its text)"

    def split_texts(self, rows: Rows) -> Rows:
        cells, records = rows.column(str(self.timeline)), []
        for cell in cells.to_list():
            text = " ".join(cell) if isinstance(cell, list) else cell or ""
            words = _place_listed_words(cell) if isinstance(cell, list) else self._split_text(text)
            records.append({"text": text, "words": [each._asdict() for each in words]})
        places = pl.Series(
            self._places, records, pl.Struct({"text": pl.String, "words": pl.List(PLACED_WORD)})
        )
        lists = places.struct["words"].list.eval(pl.element().struct["word"]).rename(cells.name)
        return replace(rows, table=replace(rows.table, frame=rows.table.frame.with_columns(lists, places)))

    def _split_text(self, text: str) -> Iterator[PlacedWord]:
        for number, chunk in enumerate(CHUNK.finditer(text)):
            if self.splitter is None:
                yield PlacedWord(chunk[0], *chunk.span(), number)
                continue
            start = chunk.start()
            for word in self.splitter.split(chunk[0]):
                yield PlacedWord(self.splitter.respell(word), start, start + len(word), number)
                start += len(word)

    def complete_predictions(
        self, table: pl.DataFrame, values: Array, answers: Array, rows: Rows
    ) -> pl.DataFrame:
        if self._places not in rows:
            return table
        places, notation = rows.column(self._places).struct, find_span_notation(self.labels)
        words = steps_of(places["words"]).struct.unnest()
        owners = np.repeat(np.arange(len(rows)), lengths_of(places["words"]))
        finder = SpanFinder(self.labels, notation) if notation else None
        is_outside = finder.types[answers] == NO_SPAN if finder else np.zeros(len(answers), bool)
        kept = _choose_words(owners, words["chunk"].to_numpy(), is_outside)
        counts = np.bincount(owners[kept], minlength=len(rows))
        table = table.with_columns(as_lists(steps_of(table[self.name])[kept], counts))
        if finder is None:
            return table
        texts, starts, ends = places["text"].to_list(), words["start"].to_list(), words["end"].to_list()
        chances, spans = values[np.arange(len(answers)), answers], finder.find(answers, owners)
        entities: list[list[dict[str, object]]] = [[] for _ in texts]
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
        column = pl.Series(f"{name}_" if name in table else name, entities, pl.List(ENTITY))
        return table.insert_column(table.get_column_index(self.name) + 1, column)


def _holds_words(rows: Rows, name: str) -> bool:
    return name in rows.table.frame and rows.column(name).dtype == pl.List(pl.String)


def _place_listed_words(words: list[str]) -> Iterator[PlacedWord]:
    """Place the words of a list in the text that joins them by single spaces. Each is a chunk of its own."""
    start = 0
    for number, word in enumerate(words):
        yield PlacedWord(word, start, start + len(word), number)
        start += len(word) + 1


def _choose_words(owners: Indices, chunks: Array, is_outside: Array) -> Indices:
    """For each stretch between spaces, choose the word that stands for it: its first in a span, or else its first."""
    is_first = (np.diff(owners, prepend=-1) != 0) | (np.diff(chunks, prepend=-1) != 0)
    chosen: Indices = np.lexsort([is_outside, is_first.cumsum()])[is_first]
    return chosen
