"""The inputs of an exported model: what each takes, and how rows are fed to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, islice
from typing import Any, Self

import numpy as np

from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape
from trainer.data.encoders.arrays import Arrays
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Series, Tokens, lengths_of, steps_of
from trainer.data.encoders.table import Categories, CategoryColumn, NumberColumn, Numbers, as_float64
from trainer.data.encoding import AnyInput
from trainer.data.rows import Array, Field, Ragged, Rows, values_of
from trainer.data.tally import Tally

SECONDS_PER_DAY = 86_400
EXAMPLE_STEPS = 3
"""The same for every example, since sequences may be aligned."""
STRING = "object"
"""The NumPy type in which ONNX Runtime takes strings."""
DATE_MEANING = "the seconds since 1970-01-01 00:00 UTC (a moment without a zone counts as UTC)"


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    shape: Shape
    meaning: str
    read: Callable[[Rows], Field]
    example: Any = None
    """One sample, or `None` if zeros will do."""
    token_pattern: str | None = None
    """For text, which the caller splits."""
    lengths: str | None = None
    """Once declared, for a ragged input: the name of its companion."""

    def declared(self, graph: OnnxBuilder, timeline: str) -> Self:
        """Add it to the graph, under another name if its own is taken."""
        shape: list[int | str] = ["batch", *(size or f"{timeline}.time" for size in self.shape)]
        name = graph.input(self.name, self.dtype, shape, f"`{self.name}`: {self.meaning}")
        if None not in self.shape:
            return replace(self, name=name)
        meaning = f"how many steps of each sample of `{name}` are real; those after them may hold anything"
        return replace(self, name=name, lengths=graph.input(f"{name}.lengths", "int32", ["batch"], meaning))

    def fed(self, field: Field) -> dict[str, Array]:
        """What `read` gave, or some of its samples, as ONNX Runtime takes it."""
        if not isinstance(field, Ragged):
            return {self.name: field.astype(self.dtype)}
        is_real = np.arange(field.lengths.max()) < field.lengths[:, None]
        padded = np.full(
            is_real.shape + field.values.shape[1:], "" if self.dtype == STRING else np.nan, self.dtype
        )
        padded[is_real] = field.values
        return {self.name: padded, str(self.lengths): field.lengths.astype(np.int32)}


def ports_of(encoder: AnyInput) -> Iterator[Port]:
    """One for each column of a table, and one for any other input."""
    match encoder:
        case Numbers():
            yield from map(_number, encoder.columns)
        case Categories():
            yield from map(_category, encoder.columns)
        case Series():
            yield _series(encoder)
        case Tokens():
            yield _tokens(encoder)
        case Images():
            yield _images(encoder)
        case Arrays():
            read = partial(encoder.encode, tally=Tally())
            yield Port(encoder.name, "float32", tuple(encoder.shape), "numbers; NaN is missing", read)


def number_type(columns: Sequence[NumberColumn]) -> str:
    """A column has an origin when float32 would blur its values, so it must not arrive as that."""
    return "float64" if any(column.is_date or column.origin for column in columns) else "float32"


def _unit(column: NumberColumn) -> int:
    return SECONDS_PER_DAY if column.is_date else 1


def _number(column: NumberColumn) -> Port:
    return Port(
        column.name,
        number_type([column]),
        (),
        f"{DATE_MEANING if column.is_date else 'a number'}; NaN is missing",
        lambda rows: as_float64(rows.column(column.name)) * _unit(column),
        datetime(2024, 3, 1, tzinfo=UTC) if column.is_date else 1.5,
    )


def _category(column: CategoryColumn) -> Port:
    return Port(
        column.name,
        STRING,
        (),
        "a category, without spaces around it; the empty string is missing",
        lambda rows: rows.column(column.name).fill_null("").to_numpy(),
        next(iter(column.values), ""),
    )


def _series(encoder: Series) -> Port:
    def read(rows: Rows) -> Ragged:
        columns = [as_float64(steps_of(rows.column(each.name))) * _unit(each) for each in encoder.columns]
        return Ragged(np.stack(columns, 1), lengths_of(rows.column(encoder.columns[0].name)))

    names = ", ".join(f"`{each.name}`" + f" as {DATE_MEANING}" * each.is_date for each in encoder.columns)
    meaning = f"the steps in order, each holding {names}; NaN is missing"
    return Port(encoder.name, number_type(encoder.columns), (None, len(encoder.columns)), meaning, read)


def _tokens(encoder: Tokens) -> Port:
    def read(rows: Rows) -> Ragged:
        lists = encoder.tokens(rows)
        return Ragged(steps_of(lists).fill_null("").to_numpy(), lengths_of(lists))

    meaning = (
        "the tokens of a text: normalise it (NFKC), put it in lower case, and find all matches of the "
        "metadata's `token_pattern`"
        if encoder.pattern
        else "a token for each step, spelt as in training"
    )
    example = list(islice(cycle(encoder.vocabulary or ["unknown"]), EXAMPLE_STEPS))
    return Port(encoder.name, STRING, (None,), meaning, read, example, encoder.pattern)


def _images(encoder: Images) -> Port:
    def read(rows: Rows) -> Array:
        images = values_of(encoder.encode(rows, Tally()))
        if encoder.eight_bit and not np.array_equal(images, images.round().clip(0, 255)):
            problem = f"`{encoder.name}` has pixels that are not bytes, and the exported model takes uint8"
            raise InputError(problem, fix="give whole numbers from 0 to 255", place=rows.table.source)
        return images

    colours = {1: "grey", 3: "RGB"}.get(encoder.channels, f"{encoder.channels} channels")
    resizing = f"resize it to {encoder.height} high and {encoder.width} wide (bilinear, antialiased)"
    if encoder.eight_bit:
        preparing = f"turn a picture upright, put it on white, convert it to {colours}, and {resizing}"
        meaning = f"pixels from 0 to 255, channels first; {preparing}"
        return Port(encoder.name, "uint8", encoder.shape, meaning, read)
    scale = f"the scale of training ({encoder.scale})" if encoder.scale else "the scale of training"
    preparing = f"turn a picture upright, convert it to {colours}, and {resizing}"
    meaning = f"pixels on {scale}, channels first; {preparing}; NaN is missing"
    return Port(encoder.name, "float32", encoder.shape, meaning, read)
