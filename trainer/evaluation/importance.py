"""Permutation importance: how much the loss rises when one of the user's columns is shuffled."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from layers.runtime.network import Network
from trainer.data.rows import Array, Field, Ragged, Split, values_of
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import sampler_for
from trainer.evaluation.comparison import Estimate
from trainer.evaluation.scoring import Evaluation
from trainer.scores.bootstrap import compute_interval, draw_resamples

MOST_ROWS = 2000
FEWEST_ROWS = 50
RESAMPLES = 200


@dataclass(frozen=True)
class Importance:
    """How much each input column matters to a model, as measured on `rows` samples."""

    rows: int
    rises: dict[str, dict[str, Estimate]]
    """How much the loss rises when a column is shuffled: by target, then by column, with the largest rise first."""


def measure_importance(network: Network, encoding: Encoding, split: Split, budget: int) -> Importance | None:
    """Measure how much the loss rises when each column is shuffled.

    At most `budget` samples pass through the network. If that is too few to tell, the result is `None`.
    """
    columns = defaultdict(list)
    for encoder in encoding.inputs:
        for name, place in encoder.places().items():
            if name not in encoding.target_fields:  # a target's own past would dwarf all the other columns
                columns[name].append((encoder.name, place))
    rows = min(len(split), MOST_ROWS, budget // (len(columns) + 1))
    if rows < min(len(split), FEWEST_ROWS):
        return None
    samples = sampler_for(split).take(split.draw(rows).rows)

    counts = np.column_stack([np.ones(rows), next(draw_resamples(rows, RESAMPLES))])

    def compute_losses(changed: Mapping[str, Field]) -> dict[str, Array]:
        """Give each target's loss with the `changed` inputs: first on all samples, then on each bootstrap resample."""
        whole = Split.whole(replace(samples, inputs={**samples.inputs, **changed}))
        return {
            name: each.score_resamples(counts)["loss"]
            for name, each in Evaluation.of(network, whole, "loss").results.items()
        }

    def shuffle_inputs(places: Iterable[tuple[str, slice]]) -> dict[str, Field]:
        """Shuffle the features that `places` name, each as an input's name and a slice of its last axis.

        The precomputed outputs of frozen layers that read those inputs are shuffled too.
        """
        return {
            name: _shuffle_field(samples.inputs[name], place)
            for field, place in places
            for name in (field, *network.graph.readers.get(field, ()))
            if name in samples.inputs
        }

    before = compute_losses({})
    after = {name: compute_losses(shuffle_inputs(places)) for name, places in columns.items()}
    rises = {}
    for target in before:
        draws = {name: after[name][target] - before[target] for name in after}
        ranked = sorted(draws, key=lambda name: -draws[name][0])
        rises[target] = {
            name: Estimate(float(draws[name][0]), compute_interval(draws[name][1:])) for name in ranked
        }
    return Importance(rows, rises)


def _shuffle_field(field: Field, place: slice) -> Field:
    """Copy an input, with the features in the slice `place` shuffled among its samples.

    For sequences, single steps are shuffled and each sequence keeps its length, so that it still lines up with the
    other inputs and the tags.
    """
    values = values_of(field).copy()
    values[..., place] = np.random.default_rng(1).permutation(values[..., place])
    return Ragged(values, field.lengths) if isinstance(field, Ragged) else values
