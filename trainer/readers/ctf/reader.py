"""Reading the streams of a CNTK text file as fields."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.allocation import allocate
from trainer.data.column_types import ColumnType, Tokens
from trainer.data.rows import Field, LearntRows, Ragged
from trainer.readers.base import Request
from trainer.readers.ctf.settings import StreamConfig, StreamSettings
from trainer.readers.ctf.text import Sample, parse
from trainer.readers.fields import Fields, FieldsReader


class CtfReader(FieldsReader[str], name="ctf"):
    """Reads a file in CNTK's text format, making a field of each stream.

    A one-hot stream gives class labels if it is sparse or is a target. Each label is the index of the 1, as text. Other
    streams give numbers. A stream gives one value per sequence if every sequence holds exactly one sample of it, and
    otherwise one value per step.
    """

    suffixes = (".ctf",)

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        """Take a `.ctf` file, or a file of any name if `data.streams` is set."""
        is_file = isinstance(source, str) and Path(source).is_file()
        return super().suits(source, data) or (is_file and bool(StreamSettings.of(data).streams))

    @property
    def streams(self) -> dict[str, StreamConfig]:
        return StreamSettings.of(self.data).streams

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        if not self.streams:
            fix = "declare them, as in `data.streams: {words: {dim: 943, format: sparse}}`"
            raise InputError("a CTF file does not describe its streams", fix=fix, key=("data", "train"))
        return super().learn(known)

    def fields(self, request: Request | None) -> Fields:
        wanted = self.streams if request is None else [*request.types, *request.arrays]
        streams = {name: stream for name, stream in self.streams.items() if name in wanted}
        with Path(self.source).open(encoding="utf-8-sig", errors="replace") as lines:
            sequences = list(parse(lines, streams, self.place))
        named = {
            name: self._build_field(name, [each.streams[name] for each in sequences], request)
            for name in streams
        }
        return Fields(named, [each.line for each in sequences])

    def _build_field(
        self, name: str, sequences: list[list[Sample]], request: Request | None
    ) -> pl.Series | Field:
        stream, samples = self.streams[name], [sample for sequence in sequences for sample in sequence]
        column = None if request is None else request.types.get(name)
        was_array = request is not None and column is None
        is_stepwise = isinstance(column, Tokens) or len(samples) > len(sequences)
        may_be_labels = stream.dim > 1 and (stream.format == "sparse" or name in self.data.target)
        if may_be_labels and not was_array and (labels := _decode_one_hot(sequences)) is not None:
            return pl.Series(labels if is_stepwise else [each[0] for each in labels])
        if column is not None and (stream.dim > 1 or is_stepwise):
            raise InputError(
                f"`{name}` is not one-hot as it was in training", fix="correct it", place=self.place
            )
        values = allocate((len(samples), stream.dim), np.float64 if stream.dim == 1 else np.float32)
        for row, sample in zip(values, samples, strict=True):
            row[:] = 0
            row[list(sample)] = list(sample.values())
        if is_stepwise:
            return Ragged(values, np.array([len(sequence) for sequence in sequences], np.intp))
        return pl.Series(values[:, 0]) if stream.dim == 1 and not was_array else values

    def declared_types(self, columns: pl.DataFrame) -> dict[str, str]:
        types = {pl.String(): "category", pl.List(pl.String): "tokens"}
        return {name: types[dtype] for name, dtype in columns.schema.items() if dtype in types}


def _decode_one_hot(sequences: list[list[Sample]]) -> list[list[str]] | None:
    """The position of the 1 in each sample, as text; or None unless every sample is one-hot."""
    labels = []
    for sequence in sequences:
        nonzero = [[(index, value) for index, value in sample.items() if value] for sample in sequence]
        if any(len(pairs) != 1 or pairs[0][1] != 1 for pairs in nonzero):
            return None
        labels.append([str(pairs[0][0]) for pairs in nonzero])
    return labels
