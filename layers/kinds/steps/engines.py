import torch
from torch import Tensor

from layers.kinds.steps.spec import ClassToken, PositionEmbedding
from layers.runtime.engines import Call, engine


@engine(PositionEmbedding, "reference", "torch")
def position(call: Call[PositionEmbedding], x: Tensor, weight: Tensor) -> Tensor:
    rows = torch.arange(x.shape[1], device=x.device)
    if (carried := call.carried) is not None:
        rows = rows + (carried["last"][0] + 1 if carried else 0)
        carried["last"] = rows[-1].expand(len(x))
    return x + weight.index_select(0, rows.clamp(max=len(weight) - 1))


@engine(ClassToken, "reference", "torch")
def class_token(call: Call[ClassToken], x: Tensor, token: Tensor) -> Tensor:
    return torch.cat([token.to(x.dtype).expand(x.shape[0], 1, -1), x], 1)
