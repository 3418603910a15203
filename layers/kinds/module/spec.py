import importlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape
from layers.user_code.spec import Code

if TYPE_CHECKING:
    from torch import nn


class TrialFindings(NamedTuple):
    shape: Shape
    params: dict[str, Param]
    looks_ahead: bool


class OwnModule(Layer, Code, kind="module"):
    """Run any `torch.nn.Module`, named by `_target_`. Keys that are not layer options go to its constructor.

    The module is called with a batch of each input, and its output shape is found by a trial run. Its parameters and
    buffers are stored as the layer's tensors. It is in training mode only while the network trains and the layer is not
    frozen. It never sees padding: sequences of varying length are grouped by length, and each group is passed as
    `(batch, time, features)`.
    """

    arity = (1, 8)

    @cached_property
    def _trials(self) -> dict[tuple[Shape, ...], TrialFindings]:
        return {}

    def _tried(self, shapes: tuple[Shape, ...]) -> TrialFindings:
        if shapes not in self._trials:
            self._trials[shapes] = _with_torch().try_out(self, shapes)
        return self._trials[shapes]

    def output_shape(self, *inputs: Shape) -> Shape:
        return self._tried(inputs).shape

    def params(self, *inputs: Shape) -> dict[str, Param]:
        return self._tried(inputs).params

    def module(self, *inputs: Shape) -> "nn.Module":
        made: nn.Module = _with_torch().materialized(self, inputs)
        return made

    def spans_time(self, *inputs: Shape) -> bool:
        return True

    def looks_ahead(self, *inputs: Shape) -> bool:
        return self._tried(inputs).looks_ahead

    def to_onnx(self, graph: OnnxBuilder, *inputs: Any, **_: Any) -> str:
        fix = "export the model as M.pt2, or make the layer a plug-in with `to_onnx`"
        raise InputError(f"the module `{self.target}` cannot be written as ONNX", fix=fix)


def _with_torch() -> Any:
    """Import the code for trial runs on demand, so that checking a network without a `module` layer loads no torch."""
    return importlib.import_module("layers.kinds.module.trial")
