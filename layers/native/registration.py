"""Registers a layer kind's native kernels, both for whole-network programs and as a per-layer engine in autograd."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from layers.base import Layer
from layers.graph import Node
from layers.native.recorder import NativeKind, R, Recorder, Slot, find_native_kind, register, run
from layers.runtime.engines import Backward, Call, choose, engine, with_backward


def native(
    *kinds: type[Layer], declines: Callable[[Node], str | None] | None = None, has_backward: bool = True
) -> Callable[[R], R]:
    """Register a function that records the native passes of these kinds of layer.

    `declines` gives a reason if it cannot run a layer. A kind without a backward pass can only come before all the
    trained layers of a program.
    """

    def register_all(record: R) -> R:
        for kind in kinds:
            register(kind, NativeKind(record, declines, has_backward))
            engine(kind, "native", declines=_find_objection)(_run_alone)
        return record

    return register_all


def _find_objection(call: Call[Layer]) -> str | None:
    if call.node.channels_last or call.node.pooling:
        return "takes no images"
    found = find_native_kind(call.node, is_differentiated=True)
    return found if isinstance(found, str) else None


def _run_alone(call: Call[Layer], *inputs: Tensor, **weights: Tensor) -> Tensor:
    """Run one layer's native kernels inside autograd. Buffers are made at each call, so this is for checking, not for
    speed.
    """
    if not call.training:
        return choose(replace(call, node=replace(call.node, prefer=("tuned",)))).kernel(
            call, *inputs, **weights
        )
    kind = find_native_kind(call.node, is_differentiated=True)
    assert not isinstance(kind, str)

    def forward(*tensors: Tensor) -> tuple[Tensor, Backward]:
        slots = [_to_slot(tensor) for tensor in tensors]
        recorder = Recorder(call.layer, call.node, len(inputs[0]), is_differentiated=True)
        y = kind.record(
            recorder, *slots[: len(inputs)], **dict(zip(weights, slots[len(inputs) :], strict=True))
        )
        run(recorder.forwards)

        def backward(dy: Tensor) -> tuple[Tensor | None, ...]:
            assert y.gradient is not None
            y.gradient[...] = dy.numpy()
            run(recorder.backwards)
            return tuple(None if each.gradient is None else torch.tensor(each.gradient) for each in slots)

        return torch.tensor(y.value), backward

    return with_backward(forward, *inputs, *weights.values())


def _to_slot(tensor: Tensor) -> Slot:
    value = tensor.detach().contiguous().numpy()
    return Slot(value, np.zeros_like(value) if tensor.requires_grad else None)
