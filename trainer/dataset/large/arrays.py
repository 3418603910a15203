"""Encoded samples as files of a cache entry: written chunk by chunk, and mapped into memory when read."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from trainer.data.cache import NewEntry
from trainer.data.rows import PIECE_VALUES, Array, Field, Ragged, Samples, values_of
from trainer.data.table import Table

INDEX = "arrays.json"

S = TypeVar("S", bound=Samples)
Key = tuple[str, str, str]
"""An array's group, such as `inputs`, the name of its field, and its part of that field, such as `lengths`."""


class SampleWriter:
    """Appends samples to a cache entry."""

    def __init__(self, entry: NewEntry) -> None:
        self.count = 0
        self._entry = entry
        self._arrays: dict[Key, _GrowingArray] = {}

    def append(self, samples: Samples, **positions: Array) -> None:
        """Add samples, and any `positions` among them. These are stored as positions among all the samples."""
        assert samples.table is not None
        filled = {
            name: samples.filled.get(name) or Ragged(np.ones(len(field.values), bool), field.lengths)
            for name, field in samples.targets.items()
            if isinstance(field, Ragged)
        }
        own = {name: self.count + each for name, each in positions.items()}
        own |= {"lines": samples.table.lines.to_numpy()}
        own |= {} if samples.weights is None else {"weights": samples.weights}
        for group, fields in {
            "inputs": samples.inputs,
            "targets": samples.targets,
            "filled": filled,
            "own": own,
        }.items():
            for name, field in fields.items():
                if isinstance(field, Ragged):
                    steps = self._append((group, name, "values"), field.values)
                    self._append((group, name, "starts"), steps + field.starts)
                    self._append((group, name, "lengths"), field.lengths)
                else:
                    self._append((group, name, "values"), field)
        self.count += samples.count

    def _append(self, key: Key, values: Array) -> int:
        """Add to an array, and give the length that it had."""
        if key not in self._arrays:
            self._arrays[key] = _GrowingArray(self._entry, str(len(self._arrays)), values)
        before = self._arrays[key].length
        self._arrays[key].append(values)
        return before

    def finish(self) -> None:
        index = [
            [key, each.name, each.dtype.str, [each.length, *each.shape]] for key, each in self._arrays.items()
        ]
        self._entry.append(INDEX, json.dumps(index).encode())


def map_samples(folder: Path, like: S) -> tuple[S, dict[str, Array]]:
    """Map the samples and the positions that a `SampleWriter` wrote. All else that the samples have is from `like`."""
    parts: defaultdict[tuple[str, str], dict[str, Array]] = defaultdict(dict)
    for (group, name, part), file, dtype, shape in json.loads((folder / INDEX).read_bytes()):
        parts[group, name][part] = _map_array(folder / file, np.dtype(dtype), tuple(shape))
    groups: defaultdict[str, dict[str, Field]] = defaultdict(dict)
    for (group, name), own in parts.items():
        groups[group][name] = (
            Ragged(own["values"], own["lengths"], own["starts"]) if "starts" in own else own["values"]
        )
    positions = {name: values_of(field) for name, field in groups["own"].items()}
    lines, weights = positions.pop("lines"), positions.pop("weights", None)
    assert like.table is not None
    samples = replace(
        like,
        count=len(lines),
        inputs=groups["inputs"],
        targets=groups["targets"],
        weights=weights,
        filled={name: field for name, field in groups["filled"].items() if isinstance(field, Ragged)},
        table=Table(pl.DataFrame(), like.table.source, pl.Series("line", lines), like.table.files),
        files={},
        context={},
    )
    return samples, positions


class _GrowingArray:
    """An array in a file, which grows along its first axis. Chunks of different widths are padded with zeros."""

    def __init__(self, entry: NewEntry, name: str, first: Array) -> None:
        self._entry = entry
        self.name = name
        self.dtype = first.dtype
        self.shape = first.shape[1:]
        self.length = 0

    def append(self, values: Array) -> None:
        if values.shape[1:] != self.shape:
            self._widen(tuple(map(max, self.shape, values.shape[1:])))
            lacking = [(0, size - own) for size, own in zip(self.shape, values.shape[1:], strict=True)]
            values = np.pad(values, [(0, 0), *lacking])
        self._entry.append(
            self.name, np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).data
        )
        self.length += len(values)

    def _widen(self, shape: tuple[int, ...]) -> None:
        if shape == self.shape:
            return
        path = (self._entry.folder / self.name).rename(self._entry.folder / "narrow")
        narrow = _map_array(path, self.dtype, (self.length, *self.shape))
        self.shape, self.length, step = shape, 0, max(PIECE_VALUES // int(np.prod(shape)), 1)
        for start in range(0, len(narrow), step):
            self.append(narrow[start : start + step])
        del narrow  # Windows keeps a mapped file
        path.unlink()


def _map_array(path: Path, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
    return np.asarray(np.memmap(path, dtype, "r", shape=shape)) if all(shape) else np.empty(shape, dtype)
