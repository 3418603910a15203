"""Caching the outputs of slow frozen layers, so that they run once per row rather than in every epoch and trial."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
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


def add_stored_outputs(job: Job, network: Network, console: Console, cache: Path | None = None) -> Job:
    """Run the frozen costly layers once, and give the job with their outputs among its samples' inputs.

    Runs that have the same `cache` folder share those outputs.
    """
    splits = job.dataset.splits
    for node in _find_storable(job):
        for samples in {id(split.samples): split.samples for split in splits.values()}.values():
            own = {name: split for name, split in splits.items() if split.samples is samples}
            rows = np.unique(np.concatenate([split.rows for split in own.values()]))
            if node.name not in samples.inputs:
                fields = [samples.inputs[name] for name in node.sources]
                outputs = _load_or_compute(network, node, fields, rows, console, cache)
                extended = replace(samples, inputs={**samples.inputs, node.name: outputs})
                splits = splits | {name: Split(extended, split.rows) for name, split in own.items()}
    return job if splits is job.dataset.splits else replace(job, dataset=replace(job.dataset, splits=splits))


def _find_storable(job: Job) -> Iterator[Node]:
    """The frozen costly layers whose input no augmentation changes, so that their outputs stay the same."""
    changed = find_changed_inputs(job.config.data.augment or AugmentConfig(), job.dataset.encoding)
    for node in job.graph.pruned():
        if isinstance(node.layer, CostlyLayer) and node.frozen and changed.isdisjoint(node.sources):
            yield node


def _load_or_compute(
    network: Network, node: Node, fields: Sequence[Field], rows: Indices, console: Console, cache: Path | None
) -> Field:
    """A layer's outputs for some rows of its input `fields`: from the `cache` folder if they are there, or else
    computed.
    """
    if cache is None:
        values = _compute(network, node, fields, rows, console)
    else:
        with _locking(cache / f"{_digest(network, node, fields, rows)}.npy") as path:
            if not path.exists():
                with atomic.replacing(path) as file:
                    np.save(file, _compute(network, node, fields, rows, console))
        values = np.load(path, mmap_mode="c")
    field = fields[0]
    return Ragged(values, field.lengths) if node.timeline and isinstance(field, Ragged) else values


@contextmanager
def _locking(path: Path) -> Iterator[Path]:
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        yield path


def _digest(network: Network, node: Node, fields: Sequence[Field], rows: Indices) -> str:
    digest = hashlib.sha256(json.dumps([node.layer.own_options(), str(network.dtype)]).encode())
    weights = [tensor.detach().cpu().numpy() for tensor in network.weights(node.name).values()]
    lengths = [each.lengths for each in fields if isinstance(each, Ragged)]
    for array in (*weights, *map(values_of, fields), rows, *lengths):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _compute(network: Network, node: Node, fields: Sequence[Field], rows: Indices, console: Console) -> Array:
    """Run one layer on some rows of its input `fields`. The result has room for every row, and the others are left
    unset.
    """
    plan, done = network.plan(network.graph.fetching([node.name]), training=False), 0
    field = fields[0]
    shape = len(values_of(field) if node.timeline else field), *filter(None, node.shape)
    values = allocate(shape, str(network.dtype).removeprefix("torch."))
    size, places = SAMPLES_AT_ONCE, None
    if isinstance(field, Ragged):
        rows, size = rows[np.argsort(field.lengths[rows], kind="stable")], SEQUENCES_AT_ONCE
        places = Ragged(np.arange(len(field.values)), field.lengths) if node.timeline else None
    console.say(f"Running `{node.name}` once on {len(rows):,} rows.")
    bar = console.show_progress("precomputing", len(rows), lambda: done)
    with bar, scoped_mode(network, Mode.PRECOMPUTING), torch.no_grad():
        for part in np.split(rows, range(size, len(rows), size)):
            inputs = {name: each[part] for name, each in zip(node.sources, fields, strict=True)}
            batch = make_batch(Samples(len(part), inputs), network.device)
            found = plan.run(batch)[node.name].cpu().numpy()
            values[part if places is None else places[part].values] = found.reshape(-1, *values.shape[1:])
            done += len(part)
    return values
