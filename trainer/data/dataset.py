"""The data of a run: read, split, and encoded with what its training rows teach."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes
from trainer.config.data import DataConfig
from trainer.config.sources import AnySource
from trainer.data.encoding import Encoding, labelled
from trainer.data.fitting import fit_encoding
from trainer.data.leaks import giveaways, repeated_rows
from trainer.data.rows import Indices, LearntRows, Rows, Samples, Split, joined, values_of
from trainer.data.sources import reader_for, require_files
from trainer.data.splits import hold_out
from trainer.data.tally import Tally
from trainer.tables.labels import LabelReader
from trainer.tables.options import TableFormat
from trainer.tables.types import Category, ColumnType


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    splits: dict[str, Split]
    """`train`, and as a rule `validation` and perhaps `test`."""
    notes: list[str]
    """What the user should know before trusting the scores."""

    @cached_property
    def digest(self) -> str:
        """Changes when what is trained or validated on does, but not when a file is only saved anew."""
        digest = hashlib.sha256()
        for split in [split for name, split in self.splits.items() if name != "test"]:
            for field in (*split.samples.inputs.values(), *split.samples.targets.values()):
                for piece in split.pieces(field):
                    digest.update(values_of(piece).tobytes())
        return digest.hexdigest()


def load_dataset(data: DataConfig, encoding: Encoding | None = None, *, new_targets: bool = False) -> Dataset:
    """With the `encoding` of an earlier run nothing is fitted, or with `new_targets` only the targets are."""
    _require_sources(data)
    known = {} if encoding is None else encoding.types
    if encoding is not None and new_targets:
        known = {name: kind for name, kind in known.items() if name not in encoding.target_fields}
    tallies = {split: Tally() for split in data.sources()}
    learnt, training, validation = read_training_file(data, known, tallies["train"])
    if encoding is None or new_targets:
        encoding = fit_encoding(learnt, training, data, inputs_from=encoding)
    notes = list(giveaways(learnt.rows, training, encoding))
    samples = encoding.encode(learnt.rows, tallies["train"], with_targets=True)
    del learnt  # the columns take more memory than their encoding

    splits = {"train": Split(samples, training)}
    splits |= {} if validation is None else {"validation": Split(samples, validation)}
    mistakes = Mistakes()
    for split, source in list(data.sources().items())[1:]:
        with mistakes.gather("data", split):
            splits[split] = Split.whole(load_labelled(source, data, encoding, tallies[split])[1])
            if repeats := repeated_rows(splits["train"], splits[split]):
                notes.append(
                    f"{repeats:,} of the {len(splits[split]):,} {split} rows also occur in the training rows"
                )
    mistakes.raise_any()
    notes += [f"{split} data: {note}" for split, tally in tallies.items() for note in tally.notes()]
    return Dataset(encoding, splits, notes)


def read_training_file(
    data: DataConfig, known: Mapping[str, ColumnType], tally: Tally
) -> tuple[LearntRows, Indices, Indices | None]:
    """Its labelled rows, and which of them are for training and for validation. `known` columns must be there."""
    data = data.clone(types={name: kind.type for name, kind in known.items()} | data.types)
    learnt = reader_for(data.sources()["train"], data).learn()
    learnt = replace(learnt, rows=_not_empty(labelled(learnt.rows, data.target, tally)))
    for name, kind in known.items():
        if isinstance(kind, Category) and kind != learnt.types.get(name):
            learnt = _respelt(learnt, name, kind, data.format)
    if isinstance(data.validation, float) and data.validation:
        return learnt, *hold_out(learnt, data, data.validation)
    return learnt, np.arange(len(learnt.rows)), None


def _respelt(learnt: LearntRows, name: str, category: Category, format: TableFormat) -> LearntRows:
    """With a column's labels as an earlier run spelt them, so that this file's `1.0` finds that one's `1`."""
    read, column, table = LabelReader(category, format), learnt.rows.column(name), learnt.rows.table
    if isinstance(column.dtype, pl.List):
        distinct = column.explode().drop_nulls().unique().cast(pl.String)
        column = column.list.eval(pl.element().cast(pl.String).replace(distinct, read(distinct)))
    else:
        column = read(column.cast(pl.String))
    rows = replace(learnt.rows, table=replace(table, frame=table.frame.with_columns(column)))
    return replace(learnt, rows=rows, types=learnt.types | {name: category})


def load_labelled(
    source: AnySource | pl.DataFrame, data: DataConfig, encoding: Encoding, tally: Tally
) -> tuple[Rows, Samples]:
    """Read rows to be scored, with the types learnt in training."""
    rows = joined(reader_for(source, data).read(encoding.request(with_targets=True)))
    rows = _not_empty(labelled(rows, encoding.target_fields, tally))
    return rows, encoding.encode(rows, tally, with_targets=True)


def _not_empty(rows: Rows) -> Rows:
    if not len(rows):
        raise InputError(
            "no row has a target", fix="give rows with the target filled in", place=rows.table.source
        )
    return rows


def _require_sources(data: DataConfig) -> None:
    mistakes = Mistakes()
    for split, source in data.sources().items():
        with mistakes.gather("data", split):
            require_files(source)
    with mistakes.gather("data"):
        if data.train is None:
            raise InputError("`data.train` is missing", fix="name the file to learn from")
    mistakes.raise_any()
