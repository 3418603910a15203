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
    """Any `torch.nn.Module`, named by `_target_`. The keys that no layer takes are its arguments.

    It is called with a batch of each input, and its shape comes from a trial run. Its parameters and buffers are the
    layer's tensors, and it is in training mode only while the network trains and the layer is not frozen. It never
    meets padding: sequences of varying length come as `(batch, time, features)`, those of one length at a time.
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
    """Only a network that has such a layer waits for torch while it is checked."""
    return importlib.import_module("layers.kinds.module.trial")
