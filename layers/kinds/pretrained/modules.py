"""Building the torch module of a pretrained layer, and finding its shape and its tensors by running it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layers.base import Param
from layers.errors import InputError
from layers.kinds.pretrained.adapters import add_adapters
from layers.kinds.pretrained.dense import speed_up_dense_layers
from layers.kinds.pretrained.dropout import speed_up_dropout
from layers.kinds.pretrained.encoders import EncoderModule, build_blank_encoder
from layers.kinds.pretrained.images import ImageModule
from layers.kinds.pretrained.library import summarize_error
from layers.kinds.pretrained.pairs import PairModule
from layers.kinds.pretrained.sound import SoundModule
from layers.kinds.pretrained.spec import PublishedEncoder, PublishedPair
from layers.kinds.pretrained.text import TextModule, WordsModule
from layers.shapes import Shape, fixed, is_ragged

REMEDIES = {
    "text": "use a model that needs nothing but a text",
    "images": "change `data.image.size`, or the model",
    "sound": "change `data.audio.seconds`, or the model",
}


def wrap_encoder(layer: PublishedEncoder, x: Shape, model: Any) -> EncoderModule:
    """Wrap a transformers model in the module for its medium, which adds the steps before and after the model."""
    if layer.lora:
        add_adapters(model, layer.lora, layer.model)
    speed_up_dense_layers(model)
    speed_up_dropout(model)
    for_text = PairModule if isinstance(layer, PublishedPair) else TextModule if len(x) == 1 else WordsModule
    kind = {"text": for_text, "images": ImageModule, "sound": SoundModule}[layer.card.medium]
    module: EncoderModule = kind(layer, model)
    return module.eval()


def build_blank_module(layer: PublishedEncoder, x: Shape) -> EncoderModule:
    """Build a pretrained layer's module with random weights. Only those that are to be fine-tuned require gradients."""
    module = wrap_encoder(layer, x, build_blank_encoder(layer.card))
    weights = list(module.parameters())
    first_learnt = len(weights) if layer.frozen else 0
    if layer.unfreeze:
        lists = (each for each in module.modules() if isinstance(each, nn.ModuleList))
        blocks = max(
            lists, key=lambda each: sum(map(Tensor.numel, each.parameters())), default=nn.ModuleList()
        )
        if layer.unfreeze > len(blocks):
            fix = "use fewer, or `frozen: false` for the whole model"
            raise InputError(f"`{layer.model}` has {len(blocks)} blocks", fix=fix, key=("unfreeze",))
        first = next(blocks[-layer.unfreeze].parameters())
        first_learnt = next(index for index, each in enumerate(weights) if each is first)
    for weight in weights[:first_learnt]:
        weight.requires_grad_(False)
    return module


def make_example_inputs(layer: PublishedEncoder, x: Shape) -> tuple[Tensor, ...]:
    if not is_ragged(x):
        return (torch.zeros(2, *fixed(x)),)
    mask = torch.ones(2, 3, dtype=torch.bool)
    if isinstance(layer, PublishedPair):
        return mask.long(), mask, mask.long(), mask.clone()
    if len(x) == 1:
        return mask.long(), mask
    return F.pad(mask[..., None].float(), (0, fixed(x[1:])[0] - 1)), mask  # words of one piece


def try_out(layer: PublishedEncoder, x: Shape) -> tuple[Shape, dict[str, Param]]:
    """Run a pretrained layer once with random weights, to find the shape of its output and its tensors."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        module = build_blank_module(layer, x)
        try:
            shape: Shape = tuple(module(*make_example_inputs(layer, x)).shape[1:])
        except Exception as error:  # each model has its own ways to refuse an input
            problem = f"`{layer.model}` ({layer.card.config['model_type']}) cannot take this input"
            raise InputError(
                f"{problem}: {summarize_error(error)}", fix=REMEDIES[layer.card.medium]
            ) from None
    stored = module.state_dict().keys()
    params = {
        name: Param(tuple(tensor.shape), role="learnt" if tensor.requires_grad else "fixed")
        for name, tensor in (*module.named_parameters(), *module.named_buffers())
        if name in stored
    }
    return (None, shape[-1]) if is_ragged(x) and layer.output == "steps" else shape, params
