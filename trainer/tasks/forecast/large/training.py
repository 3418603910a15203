"""Encoding the training windows of all of a large table's series into the cache, a part at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trainer.data.cache import NewEntry
from trainer.data.rows import Rows, Split
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.large.arrays import SampleWriter, map_samples
from trainer.dataset.large.source import LargeSource
from trainer.tasks.forecast.cutting import encode_series, find_training_windows
from trainer.tasks.forecast.large.series import LargeSeries
from trainer.tasks.forecast.sampler import WindowSampler
from trainer.tasks.forecast.series.grid import build_grid
from trainer.tasks.forecast.window.origins import choose_shared_period, divide_series


class LargeForecast(LargeSource):
    """The table that a forecast's series are a sample of. Every series is cut where the sample's validation begins."""

    def __init__(self, series: LargeSeries, sample: Split, encoding: Encoding) -> None:
        super().__init__(series.groups.sampling, sample, series.data, encoding)
        self._series = replace(series, types=encoding.types)
        self._stored = WindowSampler(sample).stored
        self._sample_rows = len(series.sample.lines)

    def describe_sample(self) -> str:
        return f"{len(self._stored.ends):,} of its {len(self._series.groups.sizes):,} series"

    def list_settings(self) -> list[object]:
        return [*super().list_settings(), self._stored.grid.forecast.to_dict()]

    def write_samples(self, entry: NewEntry) -> list[str]:
        data, series, writer, tally = self.data, self._series, SampleWriter(entry), Tally()
        period, random = choose_shared_period(self._stored.grid, data), np.random.default_rng(data.split.seed)
        share = (data.limit or np.inf) * self._sample_rows / (len(self.sample) * self.sampling.rows)
        for keys in series.cut_keys():
            grid, own = build_grid(series.read(keys), data, series.axis), Tally()
            stored = encode_series(grid, divide_series(grid, data, period)[0], self.encoding, own)
            origins = find_training_windows(stored)
            origins = origins[random.random(len(origins)) < share]
            writer.append(
                stored, origins=origins, starts=grid.starts, ends=grid.ends, training_ends=stored.ends
            )
            tally.add(own)
        writer.finish()
        return tally.notes()

    def map_samples(self, folder: Path) -> Split:
        stored, positions = map_samples(folder, self._stored)
        assert stored.table is not None
        grid = replace(
            stored.grid, rows=Rows(stored.table), starts=positions["starts"], ends=positions["ends"]
        )
        return Split(replace(stored, grid=grid, ends=positions["training_ends"]), positions["origins"])

    def make_sampler(self, whole: Split, sample: Split) -> WindowSampler:
        return CachedWindowSampler(whole, sample)


class CachedWindowSampler(WindowSampler):
    """Draws windows from series on disk. These have no times or ids, so they can be trained on but not scored."""

    def __init__(self, split: Split, sample: Split) -> None:
        super().__init__(split)
        self._sample = sample

    def choose_statistics_samples(self) -> Split:
        return WindowSampler(self._sample).choose_statistics_samples()
