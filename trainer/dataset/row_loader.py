"""The usual loader, for sources that have a sample in each row, file or record."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes, listing
from trainer.data.column_types import ColumnType, Text
from trainer.data.rows import Indices, Rows, Samples, Split, join_rows
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.fitting import fit_encoding
from trainer.dataset.large.table import LargeTable
from trainer.dataset.leaks import count_repeated_rows, find_giveaways, fingerprint_samples
from trainer.dataset.loading import Dataset, DatasetLoader, RecordLayout, collect_notes
from trainer.dataset.row_sampler import RowSampler
from trainer.dataset.training_file import keep_labelled, read_training_file
from trainer.readers.in_memory import Readable
from trainer.readers.tables.source_columns import SourceColumns, is_table, prepend_columns


class RowLoader(DatasetLoader, of=RowSampler):
    def record_layout(self, encoding: Encoding) -> RecordLayout:
        types: dict[str, ColumnType | None] = dict(encoding.column_types(with_targets=False))
        sample_id = self.data.sequence.id if self.data.sequence else None
        if sample_id:
            types[sample_id] = Text()
        types |= {name: None for name in encoding.input_fields if name not in (*types, *encoding.combined)}
        id_column = encoding.id_column(self.data)
        optional = {id_column: Text()} if id_column and id_column not in types else {}
        return RecordLayout(types | optional, list(optional), [sample_id] if sample_id else [])

    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset:
        data = self.data
        tallies = {split: Tally() for split in data.sources()}
        others = {split: source for split, source in data.sources().items() if split != "train"}
        file = read_training_file(data, tallies["train"], earlier, new_targets=new_targets)
        encoding = (
            fit_encoding(file, data, inputs_from=earlier) if earlier is None or new_targets else earlier
        )
        if encoding is not earlier:
            self.check_sentinels(file.learnt.rows, encoding)
        notes = list(find_giveaways(file.learnt.rows, file.training, encoding))
        samples = _encode(file.learnt.rows, encoding, tallies["train"])
        trained_on = fingerprint_samples(file.learnt.rows, encoding)[file.training] if others else np.empty(0)
        splits = {"train": Split(samples, file.training)}
        split_reason, has_copies = file.plan.reason if file.plan else None, file.has_copies
        is_random = file.plan is not None and file.plan.times is None
        large = LargeTable(file, data, encoding, samples) if file.learnt.sampling else None
        if file.validation is not None:
            splits["validation"] = Split(samples, file.validation)
        if (
            large and large.is_needed
        ):  # its own notes count all the training rows, so the others are counted apart
            del tallies["train"]
            if file.validation is not None:
                tallies["validation"] = Tally()
                _encode(file.learnt.rows.take(file.validation), encoding, tallies["validation"])
        del file  # the columns take more memory than their encoding

        mistakes = Mistakes()
        for split, source in others.items():
            with mistakes.gather("data", split):
                rows = self._read_labelled(source, encoding, tallies[split])
                splits[split] = Split.whole(_encode(rows, encoding, tallies[split]))
                if encoding is not earlier:
                    self.check_sentinels(rows, encoding)
                own = fingerprint_samples(rows, encoding)
                if repeats := count_repeated_rows(trained_on, own, has_copies=has_copies):
                    notes.append(
                        f"{repeats:,} of the {len(rows):,} {split} rows also occur in the training rows"
                    )
        for name, each in splits.items():
            with mistakes.gather("data", "weight"):
                _require_some_weight(name, each)
        mistakes.raise_any()
        return Dataset(
            encoding,
            splits,
            split_reason,
            [*notes, *collect_notes(tallies)],
            is_split_at_random=is_random,
            large=large,
        )

    def read_labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        return Split.whole(_encode(self._read_labelled(source, encoding, tally), encoding, tally))

    def read_input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        id_column = encoding.id_column(self.data)
        for rows in encoding.read(source, self.data, with_targets=False, id_column=id_column):
            yield replace(rows, ids=rows.column(id_column)) if id_column and id_column in rows else rows

    def arrange_scored_predictions(
        self, predictions: pl.DataFrame, split: Split, indices: Indices, source: Readable
    ) -> pl.DataFrame:
        """Put a column `row`, which counts from 1, and any id column of the table before the predictions."""
        table = split.samples.table
        id_column = self.data.id or (self.data.sequence and self.data.sequence.id)
        names = [pl.Series(indices + 1)]
        if table is not None and is_table(source, self.data):
            found = SourceColumns(source, [id_column] if id_column else [], self.data, optional=True)
            positions, cells = found.find(table.take(indices))
            names = [pl.Series(positions + 1), *cells]
        return prepend_columns(predictions, [names[0].rename("row"), *names[1:]])

    def read_labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        return self._read_labelled(source, encoding, Tally())

    def read_training_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        file = read_training_file(self.data, Tally(), encoding)
        rows = file.learnt.rows
        if lost := [name for name in encoding.input_fields if name not in rows]:
            raise InputError(f"{rows.table.source} no longer has {listing(lost)}", fix="restore it")
        return rows.take(file.training), None if file.validation is None else rows.take(file.validation)

    def _read_labelled(self, source: Readable, encoding: Encoding, tally: Tally) -> Rows:
        rows = join_rows(encoding.read(source, self.data, with_targets=True, may_sample=True))
        return keep_labelled(rows, encoding.target_fields, self.data, tally)


def _encode(rows: Rows, encoding: Encoding, tally: Tally) -> Samples:
    return replace(encoding.encode(rows, tally, with_targets=True), sampler=encoding.sampler)


def _require_some_weight(name: str, split: Split) -> None:
    if split.samples.weights is not None and not split.samples.weights[split.rows].any():
        raise InputError(f"all the {name} rows have the weight 0", fix="give some a positive weight")
