"""Encoding all the training rows of a large table into the cache, chunk by chunk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from layers.errors import InputError, counted, listing
from trainer.config.data import DataConfig
from trainer.data import cache
from trainer.data.rows import Array, Rows, Samples, Split
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.large.arrays import SampleWriter, map_samples
from trainer.dataset.large.sampler import BlockSampler
from trainer.dataset.large.source import LargeSource
from trainer.dataset.large.ties import Ties
from trainer.dataset.training_file import TrainingFile, find_unlabelled, resolve_declared_types
from trainer.dataset.vectors import pack_vectors
from trainer.readers.base import Request
from trainer.readers.sources import reader_for
from trainer.readers.tables.sampling import SAMPLES_IN_BOUND, Lots


class LargeTable(LargeSource):
    """The table that a training file's rows are a sample of."""

    def __init__(self, file: TrainingFile, data: DataConfig, encoding: Encoding, samples: Samples) -> None:
        learnt = file.learnt
        assert learnt.sampling is not None
        super().__init__(learnt.sampling, Split(samples, file.training), data, encoding)
        self.sample_rows = len(learnt.rows)
        self._share = (data.limit or np.inf) * len(learnt.rows) / (len(file.training) * self.sampling.rows)
        self._types, self._combined = learnt.types, learnt.combined
        self._ties = Ties.of(file, data) if self.is_needed else None

    def describe_sample(self) -> str:
        return f"{self.sample_rows:,} of its {self.sampling.rows:,} rows"

    def map_samples(self, folder: Path) -> Split:
        samples, positions = map_samples(folder, self.sample.samples)
        return Split(samples, positions["rows"])

    def make_sampler(self, whole: Split, sample: Split) -> BlockSampler:
        return BlockSampler(whole, sample, SAMPLES_IN_BOUND * self.sample_rows)

    def write_samples(self, entry: cache.NewEntry) -> list[str]:
        writer, tally, unlearnable = SampleWriter(entry), Tally(), Tally()
        for rows in self._read_training_rows(tally):
            for samples in self._encode(rows, tally, unlearnable):
                writer.append(samples, rows=np.arange(samples.count))
        if not writer.count:
            raise InputError(
                "no row is left to train on", fix="use another `data.split`, or a validation file"
            )
        writer.finish()
        return tally.notes() + [
            f"the rows of labels too rare to learn are left out, in `{name}`: {listing(sorted(labels))}"
            for name, labels in unlearnable.unseen_labels.items()
            if labels
        ]

    def _read_training_rows(self, tally: Tally) -> Iterator[Rows]:
        data = self.data.clone(types=resolve_declared_types(self.data))
        targets, lots, tied = self.encoding.target_fields, Lots(data.split.seed), 0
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
        samples = self.encoding.encode(rows, own, with_targets=True)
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
