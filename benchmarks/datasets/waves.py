"""Seeded synthetic series of 40 to 200 steps: noisy sine waves whose frequency gives the class."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets.dataset import Dataset, pad, split_files
from benchmarks.peers.job import Split
from benchmarks.settings import Settings

CHANNELS = 8
RADIANS_PER_STEP = np.array([0.2, 0.5, 0.9, 1.4])


def long_series(settings: Settings, folder: Path) -> Dataset:
    """Draw 1,280 training and 512 validation series. stackfit gets a table with a row for each step."""
    rng = np.random.default_rng(0)
    splits = _draw(rng, 1280), _draw(rng, 512)
    files = split_files(folder, ".parquet")
    for split, path in zip(splits, files.values(), strict=True):
        _long_table(split).write_parquet(path)
    return Dataset(files, *splits, features=CHANNELS, classes=len(RADIANS_PER_STEP))


def _draw(rng: np.random.Generator, count: int) -> Split:
    labels = rng.integers(len(RADIANS_PER_STEP), size=count)
    lengths = rng.integers(40, 200, size=count, endpoint=True)
    series = [_wave(rng, RADIANS_PER_STEP[y], n) for y, n in zip(labels, lengths, strict=True)]
    return Split(pad(series), labels, lengths)


def _wave(rng: np.random.Generator, frequency: float, length: int) -> np.ndarray:
    phases = rng.uniform(0, 2 * np.pi) + np.arange(CHANNELS)
    signal = 1.3 * np.sin(frequency * np.arange(length)[:, None] + phases)
    # The variances of the sine and the noise add up to 1, so the peers need no standardising.
    return (signal + rng.normal(scale=0.4, size=signal.shape)).astype(np.float32)


def _long_table(split: Split) -> pl.DataFrame:
    sample, step = np.nonzero(np.arange(split.x.shape[1]) < split.lengths[:, None])
    channels = {f"c{index}": values for index, values in enumerate(split.x[sample, step].T)}
    return pl.DataFrame({"id": sample, "step": step, **channels, "label": split.y[sample]})
