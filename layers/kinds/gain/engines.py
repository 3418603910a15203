from torch import Tensor

from layers.kinds.gain.spec import Gain
from layers.runtime.engines import Call, engine


@engine(Gain, "reference", "torch")
def gain(call: Call[Gain], x: Tensor, weight: Tensor) -> Tensor:
    return x * weight
