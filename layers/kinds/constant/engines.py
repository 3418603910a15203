import torch
from torch import Tensor

from layers.kinds.constant.spec import Constant
from layers.runtime.engines import Call, engine


def _value(call: Call[Constant]) -> Tensor:
    return torch.tensor(call.layer.value, dtype=call.dtype, device=call.device)


@engine(Constant, "reference", "torch")
def constant(call: Call[Constant]) -> Tensor:
    """Return the constant for one sample. The kernel cannot know the batch size, so the runtime repeats the value."""
    return call.once(_value)
