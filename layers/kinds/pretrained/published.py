"""Loads a model's pretrained weights, and checks that the layer then gives the same output as transformers."""

import math

import torch
from torch import Tensor

from layers.errors import InputError
from layers.kinds.pretrained.encoders import Comparison, load_encoder
from layers.kinds.pretrained.files import fetch_weights
from layers.kinds.pretrained.library import use_transformers
from layers.kinds.pretrained.modules import wrap_encoder
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape

TOLERANCE = 1e-4
"""How far a layer may differ from transformers, as a share of the largest output. float32's rounding is far less."""


def load_checked_weights(layer: PublishedEncoder, x: Shape) -> dict[str, Tensor]:
    """Load a layer's published tensors, by name. Raises `InputError` if its output differs from transformers' own."""
    folder = fetch_weights(layer.card)
    with torch.random.fork_rng(devices=[]), torch.no_grad(), use_transformers(layer.model):
        torch.default_generator.manual_seed(0)
        model, lacking = load_encoder(layer.card, folder)
        module = wrap_encoder(layer, x, model)
        module.load_own_weights(folder)
        for tensor in lacking.values():  # NaN reaches the output from those that matter
            tensor.fill_(math.nan)
        comparisons = module.compare(folder, x)
        for tensor in lacking.values():
            tensor.zero_()
    if lacking and not all(ours.isfinite().all() for ours, _ in comparisons):
        raise InputError(
            f"the weights of `{layer.model}` lack `{next(iter(lacking))}`",
            fix="use a whole copy of the model",
        )
    if not (difference := _measure_largest_difference(comparisons)) <= TOLERANCE:
        raise InputError(
            f"`{layer.model}` ({layer.card.config['model_type']}) does not match transformers' own pipeline: in a "
            f"batch, its output for a sample differs by {difference:.2%} from the library's for that sample alone",
            fix="use a model of another family; this one reads its padding, draws at random or needs more inputs",
        )
    return dict(module.state_dict())


def _measure_largest_difference(comparisons: list[Comparison]) -> float:
    ours, theirs = (torch.cat([each.flatten() for each in side]) for side in zip(*comparisons, strict=True))
    return float((ours - theirs).abs().max() / theirs.abs().max().clamp(min=torch.finfo().tiny))
