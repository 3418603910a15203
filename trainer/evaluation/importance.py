"""Permutation importance: how much the loss rises when one of the user's columns is shuffled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from layers.runtime.network import Network
from trainer.data.rows import Field, Ragged, Split, values_of
from trainer.dataset.encoding import Encoding
from trainer.evaluation.scoring import Evaluation
from trainer.samplers.base import sampler_for

MOST_ROWS = 2000
FEWEST_ROWS = 50


@dataclass(frozen=True)
class Importance:
    rows: int
    rises: dict[str, dict[str, float]]
    """By target, then by column, largest first."""


def some_rows(split: Split, count: int) -> Split:
    """At most `count` samples, in order, and the same ones every time."""
    sampler = sampler_for(split)
    kept = np.sort(np.random.default_rng(0).permutation(len(sampler))[:count])
    return Split.whole(sampler.take(sampler.indices[kept]))


def importance(network: Network, encoding: Encoding, split: Split, budget: int) -> Importance | None:
    """`budget` is how many samples may pass through the network. `None` if that is too few to tell."""
    columns = [(name, each.name, place) for each in encoding.inputs for name, place in each.places().items()]
    rows = min(len(split), MOST_ROWS, budget // (len(columns) + 1))
    if rows < min(len(split), FEWEST_ROWS):
        return None
    samples = some_rows(split, rows).samples

    def losses_with(changed: Mapping[str, Field]) -> dict[str, float]:
        whole = Split.whole(replace(samples, inputs={**samples.inputs, **changed}))
        scores = Evaluation.of(network, whole, "loss").scores
        return {target: each.get("loss", math.nan) for target, each in scores.items()}

    def shuffled(field: str, place: slice) -> dict[str, Field]:
        """With the stored outputs of the layers that read it."""
        stored = [name for name in network.graph.readers.get(field, ()) if name in samples.inputs]
        return {name: _shuffled(samples.inputs[name], place) for name in (field, *stored)}

    before = losses_with({})
    after = {name: losses_with(shuffled(field, place)) for name, field, place in columns}
    rises = {target: {name: after[name][target] - before[target] for name in after} for target in before}
    return Importance(
        rows,
        {target: dict(sorted(each.items(), key=lambda item: -item[1])) for target, each in rises.items()},
    )


def _shuffled(field: Field, place: slice) -> Field:
    """Sequences keep their lengths, since other inputs and the tags must line up: their steps trade places."""
    values = values_of(field).copy()
    values[..., place] = np.random.default_rng(1).permutation(values[..., place])
    return Ragged(values, field.lengths) if isinstance(field, Ragged) else values
