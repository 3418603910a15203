"""Caching the outputs of slow frozen layers, so that they run once per row rather than in every epoch and trial."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from layers.base import CostlyLayer
from layers.environment import Mode, scoped_mode
from layers.graph import Node
from layers.runtime.network import Network
from trainer.config.data import AugmentConfig
from trainer.data.allocation import allocate
from trainer.data.rows import Array, Field, Indices, Ragged, Samples, Split, values_of
from trainer.inference.predictor import make_batch
from trainer.job import Job
from trainer.storage import atomic
from trainer.terminal.console import Console
from trainer.training.augmentation import find_changed_inputs

SEQUENCES_AT_ONCE = 256
SAMPLES_AT_ONCE = 16
ON_DISK = "on disk"
"""The name under which the cached rows of a large table join the splits here."""


def add_stored_outputs(job: Job, network: Network, console: Console, cache: Path | None = None) -> Job:
    """Run the frozen costly layers once, and give the job with their outputs among its samples' inputs.

    Runs that have the same `cache` folder share those outputs. Held-out rows never get them in bfloat16.
    """
    dataset, is_mixed = job.dataset, job.config.train.precision == "bf16"
    given = dict(dataset.splits)
    if dataset.training is not given["train"]:
        given[ON_DISK] = dataset.training
    splits = dict(given)
    for node in _find_storable(job):
        found: dict[tuple[int, bool], Field] = {}
        for name, split in list(splits.items()):
            if node.name in split.samples.inputs:
                continue
            source, in_bfloat16 = given[name].samples, is_mixed and name in ("train", ON_DISK)
            if (key := (id(source), in_bfloat16)) not in found:
                # The folds of a sweep can share the outputs only for all the rows of a file.
                serves_file = not is_mixed or (in_bfloat16 and job.config.data.split.folds)
                rows = _list_rows(given.values(), source) if serves_file else split.rows
                run = _LayerRun(
                    network, node, [source.inputs[each] for each in node.sources], rows, in_bfloat16
                )
                found[key] = run.load_or_compute(console, cache)
            samples = replace(split.samples, inputs={**split.samples.inputs, node.name: found[key]})
            splits[name] = Split(samples, split.rows)
    if all(splits[name] is split for name, split in given.items()):
        return job
    on_disk = splits.pop(ON_DISK, None)
    return replace(job, dataset=replace(dataset, splits=splits, all_training_rows=on_disk))


def _list_rows(splits: Iterable[Split], samples: Samples) -> Indices:
    """The rows of `samples` that any split has."""
    return np.unique(np.concatenate([each.rows for each in splits if each.samples is samples]))


def _find_storable(job: Job) -> Iterator[Node]:
    """The frozen costly layers whose input no augmentation changes, so that their outputs stay the same."""
    changed = find_changed_inputs(job.config.data.augment or AugmentConfig(), job.dataset.encoding)
    for node in job.graph.pruned():
        if isinstance(node.layer, CostlyLayer) and node.frozen and changed.isdisjoint(node.sources):
            yield node


@dataclass(frozen=True)
class _LayerRun:
    """One layer, to be run on some rows of its input `fields`."""

    network: Network
    node: Node
    fields: Sequence[Field]
    rows: Indices
    in_bfloat16: bool

    def load_or_compute(self, console: Console, cache: Path | None) -> Field:
        """Give the outputs, from the `cache` folder if they are there."""
        if cache is None:
            values = self._compute(console)
        else:
            cache.mkdir(exist_ok=True)
            path = cache / f"{self._digest()}.npy"
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    with atomic.replacing(path) as file:
                        np.save(file, self._compute(console))
            values = np.load(path, mmap_mode="c")
        field = self.fields[0]
        return Ragged(values, field.lengths) if self.node.timeline and isinstance(field, Ragged) else values

    def _digest(self) -> str:
        settings = [self.node.layer.own_options(), str(self.network.dtype), self.in_bfloat16]
        digest = hashlib.sha256(json.dumps(settings).encode())
        weights = [tensor.detach().cpu().numpy() for tensor in self.network.weights(self.node.name).values()]
        lengths = [each.lengths for each in self.fields if isinstance(each, Ragged)]
        for array in (*weights, *map(values_of, self.fields), self.rows, *lengths):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _compute(self, console: Console) -> Array:
        """Run the layer. The result has room for every row of the fields, and only `rows` are set."""
        network, node, rows, field = self.network, self.node, self.rows, self.fields[0]
        plan, done = network.plan(network.graph.fetching([node.name]), training=False), 0
        shape = len(values_of(field) if node.timeline else field), *filter(None, node.shape)
        values = allocate(shape, str(network.dtype).removeprefix("torch."))
        size, places = SAMPLES_AT_ONCE, None
        if isinstance(field, Ragged):
            rows, size = rows[np.argsort(field.lengths[rows], kind="stable")], SEQUENCES_AT_ONCE
            places = Ragged(np.arange(len(field.values)), field.lengths) if node.timeline else None
        console.say(f"Running `{node.name}` once on {len(rows):,} rows.")
        bar = console.show_progress("precomputing", len(rows), lambda: done)
        mixing = torch.autocast(network.device.type, torch.bfloat16, self.in_bfloat16)
        with bar, scoped_mode(network, Mode.PRECOMPUTING), torch.no_grad(), mixing:
            for part in np.split(rows, range(size, len(rows), size)):
                inputs = {name: each[part] for name, each in zip(node.sources, self.fields, strict=True)}
                batch = make_batch(Samples(len(part), inputs), network.device)
                found = plan.run(batch)[node.name].to("cpu", network.dtype).numpy()
                values[part if places is None else places[part].values] = found.reshape(-1, *values.shape[1:])
                done += len(part)
        return values
