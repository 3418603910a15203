from torch import Tensor

from layers.kinds.dropout.spec import Dropout
from layers.runtime.engines import Call, engine
from layers.runtime.noise import dropped


@engine(Dropout, "reference", "torch")
def dropout(call: Call[Dropout], x: Tensor) -> Tensor:
    return dropped(x, call.layer.rate, call.home) if call.training else x
