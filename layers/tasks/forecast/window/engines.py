import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.engines import Call, engine
from layers.tasks.forecast.window.spec import (
    BLURRED,
    ROUNDING,
    AnchoredWindow,
    JoinedWindow,
    WindowAnchor,
    WindowScale,
    WindowStatistics,
)


def measure_window(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give a window minus its level, with zeros for missing values; then its level and spread, each `(batch, 1,
    features)`."""
    is_filled = ~x.isnan()
    count = is_filled.sum(1, keepdim=True).clamp(min=1)
    filled = torch.where(is_filled, x, 0)
    level = (filled.sum(1, keepdim=True, dtype=torch.float64) / count).to(x.dtype)
    centred = (filled - level) * is_filled
    spread = centred.abs().sum(1, keepdim=True) / count
    return centred, level, torch.where(spread > ROUNDING * level.abs(), spread, 0)


@engine(WindowScale, "reference", "torch")
def window_scale(call: Call[WindowScale], x: Tensor) -> Tensor:
    centred, _, spread = measure_window(x)
    return centred / torch.where(spread > 0, spread, torch.inf)


@engine(WindowStatistics, "reference", "torch")
def window_statistics(call: Call[WindowStatistics], x: Tensor) -> Tensor:
    return torch.cat(measure_window(x)[1:], 2).flatten(1)


@engine(WindowAnchor, "reference", "torch")
def window_anchor(call: Call[WindowAnchor], x: Tensor) -> Tensor:
    _, level, spread = measure_window(x[..., 0::2])
    return torch.where(spread < BLURRED * level.abs(), level, 0).flatten(1)


@engine(AnchoredWindow, "reference", "torch")
def anchored_window(call: Call[AnchoredWindow], x: Tensor, anchors: Tensor) -> Tensor:
    values, remainders, anchors = x[..., 0::2], x[..., 1::2], anchors.unsqueeze(1)
    return torch.where(anchors == 0, values, values - anchors + remainders)


@engine(JoinedWindow, "reference", "torch")
def joined_window(call: Call[JoinedWindow], *inputs: Tensor) -> Tensor:
    before, after = call.layer.count_steps(*call.node.input_shapes)

    def place_in_window(span: str, x: Tensor) -> Tensor:
        if span == "throughout":
            return x.unsqueeze(1).expand(-1, before + after, -1)
        return F.pad(x, (0, 0, 0, after) if span == "before" else (0, 0, before, 0))

    return torch.cat(list(map(place_in_window, call.layer.spans, inputs)), 2)
