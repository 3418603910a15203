"""What each word of a text, or each patch of a picture or a sound, adds to one sample's prediction."""

from collections.abc import Callable

import numpy as np

from trainer.data.rows import Array, Field, Ragged, Samples, Split, values_of
from trainer.dataset.encoding import Encoding, change_inputs
from trainer.dataset.row_sampler import RowSampler
from trainer.explanation.explainer import Explainer, count_copies
from trainer.explanation.shapley import estimate_shapley
from trainer.inputs.abilities import HasPatches, HasWords
from trainer.inputs.base import InputEncoder

MOST_PARTS = 256
"""A longer text is explained in runs of neighbouring words, which share their value."""
PASSES = 512
"""About how many times the model predicts a sample in order to explain the parts of one input."""
MOST_PAIRS = 16

KeepParts = Callable[[InputEncoder, Field, Array, Array], Field]
"""A function from an encoder, one sample, its blank, and `(copies, parts)` flags to copies with only those parts."""


def explain_words(explainer: Explainer, encoder: HasWords, sample: Samples, aspect: int) -> Array:
    """Give a value for each step of one sample's text. The sample's other inputs stay as they are."""
    steps = len(values_of(sample.inputs[encoder.name]))
    if not steps:
        return np.zeros(0)
    part_of = np.arange(steps) * min(steps, MOST_PARTS) // steps

    def keep_words(own: InputEncoder, field: Field, blank: Array, is_kept: Array) -> Field:
        values = values_of(field)
        copies = np.where(is_kept[:, part_of].reshape(-1, steps, *[1] * (values.ndim - 1)), values, blank)
        return Ragged(copies.reshape(-1, *values.shape[1:]), np.full(len(is_kept), steps))

    whys = _explain_parts(explainer, encoder.name, sample, aspect, min(steps, MOST_PARTS), keep_words)
    shared: Array = (whys / np.bincount(part_of))[part_of]
    return shared


def explain_patches(explainer: Explainer, encoder: HasPatches, sample: Samples, aspect: int) -> Array:
    """Give `(rows, columns)` of values for one sample's picture. The sample's other inputs stay as they are."""
    rows, columns = encoder.patch_grid

    def keep_patches(own: InputEncoder, field: Field, blank: Array, is_kept: Array) -> Field:
        assert isinstance(own, HasPatches)
        return own.keep_patches(values_of(field)[0], blank, is_kept.reshape(-1, rows, columns))

    return _explain_parts(explainer, encoder.name, sample, aspect, rows * columns, keep_patches).reshape(
        rows, -1
    )


def _explain_parts(
    explainer: Explainer, name: str, sample: Samples, aspect: int, parts: int, keep_parts: KeepParts
) -> Array:
    sampler = RowSampler(Split.whole(sample))

    def play(is_kept: Array) -> Array:
        def hide(encoding: Encoding, _: Samples, original: Samples) -> dict[str, Field]:
            (encoder,) = (each for each in encoding.inputs if each.name == name)
            field = original.inputs[name]
            return {name: keep_parts(encoder, field, explainer.background.replace(encoder, field), is_kept)}

        copies = sampler.take(np.zeros(len(is_kept), np.intp))
        changed = change_inputs(explainer.model.encoding, hide, copies, sample)
        return explainer.measure(changed, np.full(len(is_kept), aspect))

    pairs = int(np.clip(PASSES // (2 * parts), 1, MOST_PAIRS))
    whys: Array = estimate_shapley(play, (1, parts), pairs, 0, count_copies(sample))[0]
    return whys
