"""Building Chronos models from their cards, and forecasting through their makers' pipelines."""

import warnings
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from layers.errors import InputError
from layers.kinds.pretrained.card import ModelCard
from layers.kinds.pretrained.files import fetch_weights
from layers.kinds.pretrained.library import drop_loading_keys, require_extra, use_transformers
from layers.tasks.forecast.published.card import find_family

WINDOWS_AT_ONCE = 16


def _choose_class(card: ModelCard) -> tuple[Any, Any]:
    """Choose the class of a card's model, and build its config. Returns both."""
    require_extra("chronos")
    family = find_family(card)
    kind = getattr(import_module(family.module), family.model_class)
    return kind, kind.config_class(**drop_loading_keys(card.config))


def build_blank_model(card: ModelCard) -> nn.Module:
    with use_transformers(card.source.model):
        kind, config = _choose_class(card)
        model: nn.Module = kind(config)
    return model.eval()


def list_tensor_shapes(card: ModelCard) -> dict[str, tuple[int, ...]]:
    with torch.device("meta"):
        model = build_blank_model(card)
    stored = model.state_dict().keys()
    tensors = (*model.named_parameters(), *model.named_buffers())
    return {name: tuple(tensor.shape) for name, tensor in tensors if name in stored}


def load_published_weights(card: ModelCard) -> dict[str, Tensor]:
    folder = fetch_weights(card)
    with use_transformers(card.source.model):
        kind, config = _choose_class(card)
        options = {"use_safetensors": True, "local_files_only": True, "output_loading_info": True}
        model, found = kind.from_pretrained(folder, config=config, dtype=torch.float32, **options)
    if lacking := sorted(found["missing_keys"]):
        problem = f"the weights of `{card.source.model}` lack `{lacking[0]}`"
        raise InputError(problem, fix="use a whole copy of the model")
    return dict(model.state_dict())


def predict_quantiles(
    card: ModelCard, model: nn.Module, horizon: int, levels: list[float], history: Tensor, *columns: Tensor
) -> Tensor:
    """Forecast `(windows, targets, horizon, levels)` from the inputs `history`, and `past` and `future` if given."""
    pipeline = getattr(import_module("chronos"), card.config["chronos_pipeline_class"])(model.eval())
    parts = []
    for windows, *known in zip(
        *(x.float().cpu().split(WINDOWS_AT_ONCE) for x in (history, *columns)), strict=True
    ):
        # The steps before a series begins are left out.
        starts = (~windows.isnan()).any(2).int().argmax(1).tolist()
        options = {}
        inputs: list[Any]
        if find_family(card).reads_columns:
            inputs = [_to_input(start, *own) for start, *own in zip(starts, windows, *known, strict=True)]
            options["cross_learning"] = False  # or a window would see the later ones of its batch
        else:
            inputs = [series for start, own in zip(starts, windows, strict=True) for series in own[start:].T]
        with warnings.catch_warnings(action="ignore"):  # of long horizons, at every call
            found, _ = pipeline.predict_quantiles(inputs, horizon, levels, **options)
        parts.append(torch.stack(list(found)).reshape(len(windows), -1, horizon, len(levels)))
    return torch.cat(parts).to(history)


def _to_input(start: int, history: Tensor, past: Tensor | None = None, future: Tensor | None = None) -> Any:
    """Make a pipeline's input for one window, from its step `start` on."""
    target = history[start:].T
    if past is None or future is None:
        return target
    return {
        "target": target,
        "past_covariates": {str(index): column for index, column in enumerate(past[start:].T)},
        "future_covariates": {str(index): column for index, column in enumerate(future.T)},
    }
