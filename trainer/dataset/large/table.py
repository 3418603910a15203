"""Encoding all the training rows of a large table into the cache, chunk by chunk."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from layers.errors import InputError, counted, filed_under, listing
from trainer.config.data import DataConfig
from trainer.data import cache
from trainer.data.rows import Array, Rows, Samples, Split, values_of
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.large.arrays import SampleWriter, map_split
from trainer.dataset.large.ties import Ties
from trainer.dataset.training_file import TrainingFile, find_unlabelled, resolve_declared_types
from trainer.dataset.vectors import pack_vectors
from trainer.readers.base import Request
from trainer.readers.sources import reader_for
from trainer.readers.tables.sampling import Lots

NOTES = "notes.json"


@dataclass(frozen=True)
class CachedRows:
    """The training rows of a large table, on disk."""

    split: Split
    folder: Path
    size: int
    """The bytes that they take."""
    notes: list[str]


class LargeTable:
    """The table that a training file's rows are a sample of. Its rows are encoded only when they are asked for."""

    def __init__(self, file: TrainingFile, data: DataConfig, encoding: Encoding, samples: Samples) -> None:
        learnt = file.learnt
        assert learnt.sampling is not None
        self.sampling, self.sample_rows = learnt.sampling, len(learnt.rows)
        self.is_needed = data.limit is None or data.limit > len(file.training)
        """False if the sample has all the training rows that `data.limit` asks for."""
        self._share = (data.limit or np.inf) * len(learnt.rows) / (len(file.training) * self.sampling.rows)
        self._data, self._encoding, self._samples = data, encoding, samples
        self._types, self._combined = learnt.types, learnt.combined
        self._ties = Ties.of(file, data) if self.is_needed else None

    @cached_property
    def cached(self) -> CachedRows:
        with filed_under("data", "train"), cache.open_entry(self._make_key(), self._write) as folder:
            notes = json.loads((folder / NOTES).read_bytes())
            return CachedRows(map_split(folder, self._samples), folder, cache.measure(folder), notes)

    def _make_key(self) -> object:
        """All that decides the files. The encoded sample stands for the code that encodes, which may be a plug-in's."""
        digest = hashlib.sha256()
        for field in (*self._samples.inputs.values(), *self._samples.targets.values()):
            digest.update(np.ascontiguousarray(values_of(field)).data)
        data = self._data.to_dict()
        settings = [data[key] for key in ("split", "limit", "partly_labelled")]
        share = data["validation"] if isinstance(data["validation"], float) else 0.0
        return [self.sampling.key, self._encoding.to_dict(), settings, share, digest.hexdigest()]

    def _write(self, entry: cache.NewEntry) -> None:
        writer, tally, unlearnable = SampleWriter(entry), Tally(), Tally()
        for rows in self._read_training_rows(tally):
            for samples in self._encode(rows, tally, unlearnable):
                writer.append(samples)
        if not writer.count:
            raise InputError(
                "no row is left to train on", fix="use another `data.split`, or a validation file"
            )
        writer.finish()
        notes = tally.notes() + [
            f"the rows of labels too rare to learn are left out, in `{name}`: {listing(sorted(labels))}"
            for name, labels in unlearnable.unseen_labels.items()
            if labels
        ]
        entry.append(NOTES, json.dumps(notes).encode())

    def _read_training_rows(self, tally: Tally) -> Iterator[Rows]:
        data = self._data.clone(types=resolve_declared_types(self._data))
        targets, lots, tied = self._encoding.target_fields, Lots(data.split.seed), 0
        assert self._ties is not None
        # Naming targets drops blank rows, as learning does, so that each row gets the lot that it had then.
        request = Request(self._types, targets=targets or list(self._types), is_training=True)
        for chunk in reader_for(data.sources()["train"], data).read(request):
            rows = pack_vectors(chunk, self._types, self._combined)
            is_blank = find_unlabelled(rows, targets, data)
            tally.blank_targets += int(is_blank.sum())
            is_drawn = lots.draw(len(rows)) < self._share
            rows = _keep(rows, is_drawn & ~is_blank)
            if len(rows):
                is_tied = self._ties.find_in(rows)
                tied += int(is_tied.sum())
                if not is_tied.all():
                    yield _keep(rows, ~is_tied)
        if (others := tied - len(self._ties.lines)) > 0:
            tally.remarks.append(
                f"{counted(others, 'row')} left out, of the same groups, times or inputs as validation rows"
            )

    def _encode(self, rows: Rows, tally: Tally, unlearnable: Tally) -> Iterator[Samples]:
        """Encode rows, without those that have a label which the sample's training rows lack."""
        own = Tally()
        samples = self._encoding.encode(rows, own, with_targets=True)
        if not any(own.unseen_labels.values()):
            tally.add(own)
            yield samples
        elif len(rows) == 1:
            unlearnable.add(own)
        else:
            for half in (rows.slice(0, len(rows) // 2), rows.slice(len(rows) // 2, len(rows))):
                yield from self._encode(half, tally, unlearnable)


def _keep(rows: Rows, flags: Array) -> Rows:
    return rows if flags.all() else rows.take(np.flatnonzero(flags))
