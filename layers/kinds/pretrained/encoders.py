"""Transformers' own models, without the decoders and heads that a pretrained layer has no use for."""

import copy
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from layers.kinds.pretrained.adapters import merge_adapters
from layers.kinds.pretrained.card import ModelCard
from layers.kinds.pretrained.library import choose_model_class, use_transformers
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape

Comparison = tuple[Tensor, Tensor]
"""Two outputs for one sample: this layer's in a padded batch, and the original library's for the sample alone."""


class EncoderModule(nn.Module):
    """The torch module of a `pretrained` layer: a published encoder, with the steps before and after it."""

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__()
        self.card, self.output, self.model = layer.card, layer.output, model
        self.has_adapters = layer.lora is not None

    def for_export(self) -> Self:
        """Give the module as an export holds it: itself, or a copy with its adapters merged into the weights."""
        if not self.has_adapters:
            return self
        merged = copy.deepcopy(self)
        merge_adapters(merged.model)
        return merged

    def train(self, mode: bool = True) -> Self:
        """Switch to training or inference, but keep the batch norms on their published statistics."""
        super().train(mode)
        for module in self.modules():
            if hasattr(module, "running_mean"):
                module.eval()
        return self

    def read_pooler(self, outputs: Any) -> Tensor | None:
        """Return the output of the model's own pooler, or `None` if it has none or only a dense one for pretraining."""
        is_dense = isinstance(getattr(self.model, "pooler", None), nn.Identity | nn.Linear)
        summary: Tensor | None = getattr(outputs, "pooler_output", None)
        return summary.flatten(1) if summary is not None and self.card.uses_pooler and not is_dense else None

    def load_own_weights(self, folder: Path) -> None:
        """Load the published weights that are no part of the transformers model."""

    def compare(self, folder: Path, x: Shape) -> list[Comparison]:
        """Run a few made-up samples through this module, and through the library's own pipeline."""
        raise NotImplementedError


def average_real_steps(values: Tensor, mask: Tensor) -> Tensor:
    """Average `(batch, steps, features)` over the steps that the mask calls real."""
    return torch.where(mask[..., None], values, 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def build_blank_encoder(card: ModelCard) -> Any:
    """Build the encoder of a published model with random weights."""
    with use_transformers(card.source.model) as library:
        config = choose_model_class(card.source.model, card.config)[1]
        return _extract_encoder(library.AutoModel.from_config(config, trust_remote_code=False))


def load_encoder(card: ModelCard, folder: Path) -> tuple[Any, dict[str, Tensor]]:
    """Load an encoder with its published weights. Also return, by name, those of its tensors that the files lack."""
    with use_transformers(card.source.model):
        kind, config = choose_model_class(card.source.model, card.config)
        whole, found = kind.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
        )
    lacking = {id(tensor) for name, tensor in whole.named_parameters() if name in found["missing_keys"]}
    encoder = _extract_encoder(whole)
    return encoder, {name: tensor for name, tensor in encoder.named_parameters() if id(tensor) in lacking}


def count_positions(card: ModelCard) -> int | None:
    """Count the tokens that a text model has position embeddings for.

    RoBERTa and similar models number their positions from just after the padding token's id.
    """
    with torch.device("meta"):
        encoder = build_blank_encoder(card)
    for name, table in encoder.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return int(len(table.weight) - table.padding_idx - 1)
    return getattr(encoder.config, "max_position_embeddings", None)


def _extract_encoder(model: Any) -> Any:
    """Strip a model of its decoder, and of a dense pooler, whose weights are often not published or used."""
    encoder = model.get_encoder() if hasattr(model, "encoder") and hasattr(model, "decoder") else model
    if hasattr(getattr(encoder, "pooler", None), "dense"):
        encoder.pooler = nn.Identity()
    return encoder
