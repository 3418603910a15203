import torch.nn.functional as F
from torch import Tensor

from layers.runtime.engines import Call, engine
from layers.tasks.forecast.effects.spec import CentredOnHistory, PickedFeatures


@engine(PickedFeatures, "reference", "torch")
def pick(call: Call[PickedFeatures], x: Tensor) -> Tensor:
    return x[..., call.layer.features]


@engine(CentredOnHistory, "reference", "torch")
def centre(call: Call[CentredOnHistory], x: Tensor, history: Tensor) -> Tensor:
    filled, after = (~history[..., :1].isnan()).to(x.dtype), (0, 0, 0, x.shape[1] - history.shape[1])
    counted = F.pad(filled, after)  # (batch, steps, 1)
    mean = (x * counted).sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)
    return (x - mean) * F.pad(filled, after, value=1.0)
