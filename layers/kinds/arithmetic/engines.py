from functools import reduce

import torch
from torch import Tensor

from layers.kinds.arithmetic.spec import Add, Multiply, Subtract
from layers.runtime.engines import Call, engine


@engine(Add, "reference", "torch")
def add(call: Call[Add], *inputs: Tensor) -> Tensor:
    return reduce(torch.add, inputs)


@engine(Subtract, "reference", "torch")
def subtract(call: Call[Subtract], first: Tensor, second: Tensor) -> Tensor:
    return first - second


@engine(Multiply, "reference", "torch")
def multiply(call: Call[Multiply], *inputs: Tensor) -> Tensor:
    return reduce(torch.mul, inputs)
