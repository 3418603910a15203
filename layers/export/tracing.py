"""A network as a `torch.export` program. The kernels of the `torch` engine are traced, on shapes alone."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, has_static_value

from layers.errors import InputError
from layers.export.stand_ins import restore_originals
from layers.graph import Node
from layers.runtime.batch import Batch, Steps
from layers.runtime.network import Network

Tensors = dict[str, Tensor]

SPARE_STEPS = 2
"""The steps of padding added after every sequence. Tracing assumes that a dynamic size is at least 2, and would
otherwise reject shorter sequences.
"""


class PaddedSteps(Steps):
    """Sequence lengths for tracing. Packing keeps the padding here, so that no shape depends on the lengths."""

    @cached_property
    def owners(self) -> Tensor:
        return torch.arange(self.lengths.shape[0])[:, None].expand(-1, self.width).flatten()

    @property
    def is_mostly_padding(self) -> bool:
        return False

    @property
    def is_full(self) -> bool:
        return False

    def pad(self, packed: Tensor, fill: float = 0.0) -> Tensor:
        padded = packed.reshape(self.lengths.shape[0], self.width, *packed.shape[2:])
        return padded.masked_fill(~self.mask[(..., *[None] * (padded.ndim - 2))], fill)

    def pack(self, padded: Tensor) -> Tensor:
        steps = torch.arange(self.width).clamp(max=padded.shape[1] - 1)
        return padded.index_select(1, steps).flatten(0, 1).unsqueeze(1)

    def resampled(self, shift: int, stride: int) -> "PaddedSteps":
        width = (self.width + max(shift, 0)) // stride + SPARE_STEPS
        return PaddedSteps(self._resampled_lengths(shift, stride), self.device, width)


def as_fed(packed: Tensor, steps: Steps) -> Tensor:
    """Unpack per-step values to `(batch, time, ...)`, as wide as the caller's input and with zeros in the padding."""
    return steps.pad(packed).index_select(1, torch.arange(steps.width - SPARE_STEPS))


@runtime_checkable
class HasExportedForm(Protocol):
    """A layer's torch module that has a simpler form for export, with the same outputs."""

    def for_export(self) -> nn.Module: ...


class TraceableNetwork:
    """A network on the CPU that infers from padded tensors. Its weights become constants of the program."""

    def __init__(self, network: Network, outputs: Collection[str]) -> None:
        nodes = tuple(replace(node, prefer=("torch", "reference")) for node in network.graph)
        wanted = {name: network.graph.outputs[name] for name in outputs}
        self.plan = network.plan(replace(network.graph, nodes=nodes, outputs=wanted), training=False)
        network.requires_grad_(False)
        for operation in self.plan.operations:
            if isinstance(module := operation.call.module, HasExportedForm):
                operation.call = replace(operation.call, module=module.for_export())

    def __call__(
        self, inputs: Mapping[str, Tensor], lengths: Mapping[str, Tensor]
    ) -> tuple[Tensors, dict[str, Steps]]:
        """Run the network. Return its outputs, and the sequence lengths that `as_fed` needs to unpack per-step ones."""
        packed, steps = dict(inputs), {}
        for node in self.plan.inputs:
            x = inputs[node.name]
            if node.timeline is not None:
                x = torch.cat([x, x.new_zeros(x.shape[0], SPARE_STEPS, *x.shape[2:])], 1)
                steps[node.name] = PaddedSteps(lengths[node.name].long(), x.device, x.shape[1])
                x = x.flatten(0, 1).unsqueeze(1)
            if levels := getattr(node.layer, "levels", None):  # or it would read another column's vector
                x = torch.where((x >= 0) & (x < torch.tensor(levels)), x, 0)
            packed[node.name] = x
        return self._run(Batch(next(iter(inputs.values())).shape[0], packed, steps))

    def _run(self, batch: Batch) -> tuple[Tensors, dict[str, Steps]]:
        """Run the plan on a batch. If that fails, raise an `InputError` that names the first unfinished layer."""
        waiting = [operation.node for operation in self.plan.operations]
        sizes = [batch.size, *(each.width for each in batch.steps.values())]

        def finished(node: Node, _: Tensor) -> None:
            if torch.compiler.is_exporting() and any(map(has_static_value, sizes)):
                raise InputError(
                    f"{node} cannot be exported as .pt2: its code fixes the size of a batch or a sequence",
                    fix="write `x.shape[0]` for `len(x)` and loop over neither, or export the model as M.onnx",
                )
            del waiting[: waiting.index(node) + 1]

        try:
            return self.plan.run_with_steps(batch, finished)
        except InputError:
            raise
        except Exception as error:
            raise _untraceable(waiting[0], error) from None


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensors], Tensors]) -> None:
        super().__init__()
        self.function = function

    def forward(self, feed: Tensors) -> Tensors:
        first, *others = feed.values()
        for other in others:
            torch._check(other.shape[0] == first.shape[0])
        return self.function(feed)


def traced(
    function: Callable[[Tensors], Tensors], example: Tensors, free_axes: Mapping[str, Collection[int]]
) -> ExportedProgram:
    """Trace `function` with `torch.export`. The `free_axes` of each input become dynamic, and each must be longer than
    1 in `example`.
    """
    shapes: Any = {name: dict.fromkeys(free_axes[name], Dim.DYNAMIC) for name in example}
    with torch.no_grad():
        function(example)  # what the kernels keep between calls is then made of real tensors
        program = torch.export.export(_Function(function), (example,), dynamic_shapes=(shapes,))
    restore_originals(program)
    _loosen(program)
    return program


def _loosen(program: ExportedProgram) -> None:
    """Remove a program's example inputs, its assertions on tensor types, and stack traces with this machine's paths."""
    program.example_inputs = None  # with them, torch guards the memory layout, which a batch of 1 changes
    for node in list(program.graph.nodes):
        node.meta.pop("stack_trace", None)
        if node.target is torch.ops.aten._assert_tensor_metadata.default:  # each refuses a cast's other types
            program.graph.erase_node(node)
    program.graph_module.recompile()


def _untraceable(node: Node, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0][:120] or type(error).__name__
    if isinstance(error, GuardOnDataDependentSymNode):
        reason = "its code branches on the values of a tensor"
    return InputError(
        f"{node} cannot be exported as .pt2: {reason}",
        fix="export the model as M.onnx, or write the layer in operations that `torch.export` can trace",
    )
