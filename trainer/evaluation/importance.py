"""Permutation importance: how much the loss rises when one of the user's columns is shuffled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from layers.runtime.network import Network
from trainer.data.encoders.sequences import Series
from trainer.data.encoders.table import Categories, Numbers
from trainer.data.encoding import Encoding
from trainer.data.rows import Field, Ragged, Samples, Split, values_of
from trainer.evaluation.scoring import infer, losses

MOST_ROWS = 2000
FEWEST_ROWS = 50


@dataclass(frozen=True)
class Importance:
    rows: int
    rises: dict[str, dict[str, float]]
    """By target, then by column, largest first."""


def some_rows(split: Split, count: int) -> Split:
    """At most `count` rows, in order, and the same ones every time."""
    kept = np.random.default_rng(0).permutation(len(split))[:count]
    return replace(split, rows=split.rows[np.sort(kept)])


def importance(network: Network, encoding: Encoding, split: Split, budget: int) -> Importance | None:
    """`budget` is how many samples may pass through the network. `None` if that is too few to tell."""
    columns = list(_columns(encoding))
    rows = min(len(split), MOST_ROWS, budget // (len(columns) + 1))
    if rows < min(len(split), FEWEST_ROWS):
        return None
    samples = _copied(some_rows(split, rows))

    def losses_with(changed: dict[str, Field]) -> dict[str, float]:
        whole = Split.whole(replace(samples, inputs={**samples.inputs, **changed}))
        return losses(network, whole, infer(network, whole))

    before = losses_with({})
    after = {name: losses_with({field: _shuffled(samples.inputs[field], at)}) for name, field, at in columns}
    rises = {target: {name: after[name][target] - before[target] for name in after} for target in before}
    return Importance(
        rows,
        {target: dict(sorted(each.items(), key=lambda item: -item[1])) for target, each in rises.items()},
    )


def _columns(encoding: Encoding) -> Iterator[tuple[str, str, slice]]:
    """Each column, the input that it is part of, and its place on that input's last axis."""
    for encoder in encoding.inputs:
        if not isinstance(encoder, Numbers | Series | Categories):
            yield encoder.name, encoder.name, slice(None)
            continue
        start = 0
        for column in encoder.columns:
            width = getattr(column, "width", 1)
            yield column.name, encoder.name, slice(start, start + width)
            start += width


def _copied(split: Split) -> Samples:
    inputs = {name: field[split.rows] for name, field in split.samples.inputs.items()}
    targets = {name: split.target(name) for name in split.samples.targets}
    return Samples(len(split), inputs, targets, split.samples.labels)


def _shuffled(field: Field, place: slice) -> Field:
    """Sequences keep their lengths, since other inputs and the tags must line up: their steps trade places."""
    values = values_of(field).copy()
    values[..., place] = np.random.default_rng(1).permutation(values[..., place])
    return Ragged(values, field.lengths) if isinstance(field, Ragged) else values
