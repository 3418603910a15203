"""Making a user's module, and finding its output's shape and its tensors by running it."""

import torch
from torch import Tensor, nn

from layers.base import Param
from layers.errors import InputError
from layers.kinds.module.spec import OwnModule, TrialFindings
from layers.shapes import Shape, is_ragged
from layers.user_code.failures import explain_failure

BATCH = 3
LENGTHS = (37, 53)
"""The sequence lengths of the trial runs. Two are needed to tell a time axis from a fixed axis of the same size."""


def materialized(layer: OwnModule, shapes: tuple[Shape, ...]) -> nn.Module:
    """Build the user's module and run it once, so that lazy modules create their tensors."""
    layer.check()
    module = layer.build(f"network.layers.{layer.name}")
    if not isinstance(module, nn.Module):
        problem = f"`{layer.target}` made a {type(module).__name__}"
        raise InputError(problem, fix="name a subclass of `torch.nn.Module`", key=("_target_",))
    with torch.no_grad():
        _run(module.eval(), shapes, LENGTHS[0])
    return module


def try_out(layer: OwnModule, shapes: tuple[Shape, ...]) -> TrialFindings:
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        module = materialized(layer, shapes)
        params = {
            **{name: Param(tuple(tensor.shape)) for name, tensor in module.named_parameters()},
            **{name: Param(tuple(tensor.shape), role="tracked") for name, tensor in module.named_buffers()},
        }
        module.requires_grad_(False)
        outputs = [
            _run(module, shapes, length) for length in LENGTHS[: 2 if any(map(is_ragged, shapes)) else 1]
        ]
    if outputs[0].requires_grad:
        problem = (
            f"`{layer.target}` uses weights that it does not own, so they would be neither trained nor saved"
        )
        raise InputError(
            problem, fix="make them its attributes in `__init__`; put lists in an `nn.ModuleList`"
        )
    shape = _shape_of([tuple(output.shape[1:]) for output in outputs])
    # The longer trial begins with the steps of the shorter, so only what follows those can change their outputs.
    looks_back = is_ragged(shape) and torch.allclose(outputs[0], outputs[1][:, : LENGTHS[0]], 1e-4, 1e-5)
    return TrialFindings(shape, params, looks_ahead=not looks_back)


def _shape_of(found: list[tuple[int, ...]]) -> Shape:
    if found[0] == found[-1]:
        return found[0]
    if [shape[0] for shape in found] == list(LENGTHS) and len(found[0]) == 2 and found[0][1] == found[1][1]:
        return None, found[0][1]
    problem = f"gave {found[0]} for {LENGTHS[0]} steps and {found[1]} for {LENGTHS[1]}"
    raise InputError(problem, fix="return `(batch, time, features)` with every step, or a shape without time")


def _run(module: nn.Module, shapes: tuple[Shape, ...], length: int) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    drawn = [
        torch.rand(BATCH, *(size or LENGTHS[1] for size in shape), generator=generator) for shape in shapes
    ]
    inputs = [x[:, : shape[0] or length].contiguous() for x, shape in zip(drawn, shapes, strict=True)]
    try:
        output = module(*inputs)
    except Exception as error:
        problem = (
            f"on a trial batch of {', '.join(str(tuple(x.shape)) for x in inputs)}, {explain_failure(error)}"
        )
        raise InputError(problem, fix="correct its arguments, or that code") from None
    if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != BATCH:
        found = (
            f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        )
        raise InputError(f"gave {found} for {BATCH} samples", fix="return one tensor of `(batch, ...)`")
    return output
