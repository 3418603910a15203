"""The form that every prepared data set takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.job import Split


@dataclass(frozen=True)
class Dataset:
    """The same training and validation samples, for stackfit and for the peers."""

    files: dict[str, Path]
    """stackfit's inputs, by the config key that takes each."""
    train: Split
    validation: Split
    features: int
    classes: int


def hold_out(table: pl.DataFrame, share: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Shuffle the rows with a fixed seed, and return those kept and the `share` held out."""
    shuffled = table[np.random.default_rng(0).permutation(len(table))]
    held_out = round(share * len(table))
    return shuffled[held_out:], shuffled[:held_out]


def split_files(folder: Path, suffix: str) -> dict[str, Path]:
    return {f"data.{split}": folder / f"{split}{suffix}" for split in ("train", "validation")}


def pad(sequences: list[np.ndarray], fill: int = 0) -> np.ndarray:
    first = sequences[0]
    padded = np.full((len(sequences), max(map(len, sequences)), *first.shape[1:]), fill, first.dtype)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded
