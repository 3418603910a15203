from itertools import pairwise

import torch
from torch import Tensor

from layers.runtime.engines import Call, engine
from layers.tasks.forecast.published.card import get_chronos_settings
from layers.tasks.forecast.published.pipelines import predict_quantiles
from layers.tasks.forecast.published.spec import PublishedForecaster
from layers.tasks.forecast.window.engines import measure_window


@engine(PublishedForecaster, "torch")
def forecast(call: Call[PublishedForecaster], history: Tensor, /, *columns: Tensor, **_: Tensor) -> Tensor:
    layer = call.layer
    if torch.compiler.is_exporting():
        raise layer.make_export_error()
    assert call.module is not None
    levels = layer.levels or get_chronos_settings(layer.card)["quantiles"]
    values = predict_quantiles(layer.card, call.module, layer.horizon, levels, history, *columns)
    if layer.levels is None:  # each quantile stands for the probabilities that are nearest to its level
        edges = values.new_tensor([0, *((low + high) / 2 for low, high in pairwise(levels)), 1])
        values = values @ edges.diff()
    level, spread = (each.mT for each in measure_window(history)[1:])  # (batch, targets, 1)
    return ((values.flatten(2) - level) / torch.where(spread > 0, spread, torch.inf)).flatten(1)
