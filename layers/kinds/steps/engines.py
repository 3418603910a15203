import torch
from torch import Tensor

from layers.kinds.steps.spec import ClassToken, PositionEmbedding
from layers.runtime.engines import Call, engine


@engine(PositionEmbedding, "reference", "torch")
def position(call: Call[PositionEmbedding], x: Tensor, weight: Tensor) -> Tensor:
    rows = torch.arange(x.shape[1], device=x.device).clamp(max=len(weight) - 1)
    return x + weight.index_select(0, rows)


@engine(ClassToken, "reference", "torch")
def class_token(call: Call[ClassToken], x: Tensor, token: Tensor) -> Tensor:
    return torch.cat([token.to(x.dtype).expand(x.shape[0], 1, -1), x], 1)
