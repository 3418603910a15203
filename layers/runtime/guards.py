"""Checks on the kernel of a plug-in's layer, for faults that would otherwise show far from their cause."""

from dataclasses import replace

import torch
from torch import Tensor

from layers.base import Layer
from layers.environment import Environment, Mode
from layers.errors import InputError
from layers.runtime.engines import Call, Kernel


class GuardedKernel:
    """Wraps a plug-in's kernel, to check the shape of each output and, once, that it has no unstored weights."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.is_tried = False

    def __call__(self, call: Call[Layer], /, *inputs: Tensor, **weights: Tensor) -> Tensor:
        y = self.kernel(call, *inputs, **weights)
        _check_shape(call, inputs, y)
        if call.training and not self.is_tried:
            _check_ownership(self.kernel, call, inputs, weights)
            self.is_tried = True
        return y


def _check_shape(call: Call[Layer], inputs: tuple[Tensor, ...], y: object) -> None:
    """Raise `InputError` unless the output `y` has the shape that its layer declares.

    A layer without inputs gives one sample. A packed sequence has a row for each step, and a length of 1.
    """
    batch = inputs[0].shape[:1] if inputs else ()
    declared = (*batch, *(size or (1 if call.steps is None else None) for size in call.node.shape))
    if not isinstance(y, Tensor):
        found = f"a {type(y).__name__}"
    elif y.ndim != len(declared) or any(
        size not in (None, own) for size, own in zip(declared, y.shape, strict=True)
    ):
        found = f"the shape {tuple(y.shape)}"
    else:
        return
    problem = f"{call.node} gave {found}, but its `output_shape` of {call.node.shape} means {declared} for this batch"
    raise InputError(problem, fix=f"correct its kernel, or `{type(call.layer).__name__}.output_shape`")


def _check_ownership(
    kernel: Kernel, call: Call[Layer], inputs: tuple[Tensor, ...], weights: dict[str, Tensor]
) -> None:
    """Raise `InputError` if a kernel uses weights that the network does not store.

    It runs the kernel on copies, as after a reload, and leaves the weights and the random state as they are.
    """

    def infer(fresh: Call[Layer], seed: int) -> Tensor:
        generators = [torch.default_generator]
        if call.device.type == "cuda":
            generators.append(torch.cuda.default_generators[call.device.index or 0])
        for generator in generators:
            generator.manual_seed(seed)
        copies = {name: tensor.detach().clone() for name, tensor in weights.items()}
        return kernel(fresh, *(x.detach().clone() for x in inputs), **copies)

    def agree(one: Tensor, other: Tensor) -> bool:
        return torch.allclose(one, other, rtol=1e-3, atol=1e-5, equal_nan=True)

    loaded, reloaded = (
        replace(call, environment=Environment(Mode.INFERRING), constants={}) for _ in range(2)
    )
    with torch.random.fork_rng([call.device] if call.device.type == "cuda" else []), torch.enable_grad():
        first = infer(loaded, seed=0)
        # A layer that is random at every call does so on purpose. One that draws once has made itself weights.
        draws_once = agree(first, infer(loaded, seed=1)) and not agree(first, infer(reloaded, seed=1))
    if first.requires_grad or draws_once:
        problem = f"{call.node} uses weights that the network does not own, so they would be neither trained nor saved"
        fix = (
            f"declare them in `{type(call.layer).__name__}.params`, and take them as arguments of the kernel"
        )
        raise InputError(problem, fix=fix)
