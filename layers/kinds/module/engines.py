from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from layers.errors import InputError
from layers.kinds.module.spec import OwnModule
from layers.runtime.engines import Call, engine
from layers.shapes import is_ragged


@engine(OwnModule, "reference")
def in_float64(call: Call[OwnModule], /, *inputs: Tensor, **tensors: Tensor) -> Tensor:
    run = partial(torch.func.functional_call, _in_mode(call), tensors)
    return _without_padding(call, lambda *own: run(own), inputs)


@engine(OwnModule, "torch")
def as_it_is(call: Call[OwnModule], /, *inputs: Tensor, **_: Tensor) -> Tensor:
    return _without_padding(call, _in_mode(call), inputs)


def _in_mode(call: Call[OwnModule]) -> nn.Module:
    assert call.module is not None
    return call.module.train(call.updating)


def _without_padding(call: Call[OwnModule], run: Callable[..., Tensor], inputs: tuple[Tensor, ...]) -> Tensor:
    """Call `run` on the inputs without their padding, once for each group of equally long sequences.

    It gets copies, since a user's module may change its inputs in place, or call `view` on them.
    """
    if call.steps is None:
        return run(*(x.clone(memory_format=torch.contiguous_format) for x in inputs))
    if torch.compiler.is_exporting():
        problem = f"{call.node} cannot be exported, since it runs on the sequences of one length at a time"
        raise InputError(problem, fix="put it after the layer that pools them, or make it a plug-in layer")
    shape = [size or call.steps.width for size in call.node.shape]
    y = inputs[0].new_zeros(len(call.steps.lengths), *shape)
    for length in call.steps.lengths.unique().tolist():
        if length:  # an empty sequence gives zeros
            rows = (call.steps.lengths == length).nonzero()[:, 0].to(call.device)
            pairs = zip(inputs, call.node.input_shapes, strict=True)
            part = run(*(x[rows, :length] if is_ragged(own) else x[rows] for x, own in pairs))
            y[(rows, slice(length)) if is_ragged(call.node.shape) else rows] = part.to(y.dtype)
    return y
