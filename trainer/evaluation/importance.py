"""Permutation importance: how much the loss rises when one of the user's columns is shuffled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from trainer.data.rows import Array, Field, Ragged, Samples, Split, values_of
from trainer.dataset.encoding import Encoding, change_inputs
from trainer.dataset.sampler import sampler_for
from trainer.evaluation.comparison import Estimate
from trainer.evaluation.scoring import Evaluation
from trainer.inference.predictor import Predictor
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


def measure_importance(
    make_predictor: Callable[[Split], Predictor], encoding: Encoding, split: Split, budget: int
) -> Importance | None:
    """Measure how much the loss rises when each column is shuffled.

    At most `budget` samples are predicted. If that is too few to tell, the result is `None`.
    """
    read = dict.fromkeys(name for encoder in encoding.inputs for name in encoder.places())
    # A target's own past would dwarf all the other columns.
    columns = [name for name in read if name not in encoding.target_fields]
    rows = min(len(split), MOST_ROWS, budget // (len(columns) + 1))
    if rows < min(len(split), FEWEST_ROWS):
        return None
    samples = sampler_for(split).take(split.draw(rows).rows)

    readers = make_predictor(split).network.graph.readers
    counts = np.column_stack([np.ones(rows), next(draw_resamples(rows, RESAMPLES))])

    def compute_losses(changed: Samples) -> dict[str, Array]:
        """Give each target's loss: first on all the samples, then on each bootstrap resample."""
        results = Evaluation.of(make_predictor(Split.whole(changed)), "loss").results
        return {name: each.score_resamples(counts)["loss"] for name, each in results.items()}

    def shuffle_column(column: str, own: Encoding, encoded: Samples) -> dict[str, Field]:
        """Shuffle a column's features, and the precomputed outputs of any frozen layers that read them."""
        return {
            name: _shuffle_field(encoded.inputs[name], place)
            for encoder in own.inputs
            if (place := encoder.places().get(column)) is not None
            for name in (encoder.name, *readers.get(encoder.name, ()))
            if name in encoded.inputs
        }

    before = compute_losses(samples)
    after = {
        name: compute_losses(change_inputs(encoding, partial(shuffle_column, name), samples))
        for name in columns
    }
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
