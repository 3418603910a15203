from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.kinds.rnn.attributes import GATES, RnnAttributes
from layers.kinds.rnn.onnx import write_stack
from layers.options import Rate
from layers.shapes import Shape, sequence_shape


class Rnn(Layer, kind="rnn"):
    """A recurrent stack. It gives the top layer's state at each step: the forward half, then the backward.

    States start at zero, and a backward run starts at its own sequence's last step. The cells and tensors are
    torch's, so a GRU applies its reset gate after the recurrent product. Joined in their declared order, the
    tensors are CNTK's flat weight vector.
    """

    examples = [
        *(({"op": op, "hidden_size": 3}, (None, 2)) for op in GATES),
        *(({"op": op, "hidden_size": 2, "num_layers": 2, "bidirectional": True}, (None, 3)) for op in GATES),
        ({"op": "gru", "hidden_size": 3, "bidirectional": True, "axis": 2}, (4, 2)),
        ({"hidden_size": 3, "num_layers": 2, "dropout": 0.3, "axis": 2}, (4, 2)),
    ]

    op: Literal["lstm", "gru", "rnnReLU", "rnnTanh"] = "lstm"
    """The cell."""
    hidden_size: PositiveInt
    """The size of each direction's state."""
    num_layers: Annotated[int, Field(ge=1, le=100)] = 1
    """Layers in the stack."""
    bidirectional: bool = False
    """Also run from the end to the start."""
    axis: Literal[-1, 2] = -1
    """-1 takes any sequence. 2, CNTK's name for a window within a sample, insists on a fixed length."""
    dropout: Rate = 0.0
    """Applied between the layers of the stack while training."""

    @property
    def attributes(self) -> RnnAttributes:
        return RnnAttributes(self.op, self.hidden_size, self.num_layers, self.bidirectional, self.axis)

    def output_shape(self, x: Shape) -> Shape:
        time, _ = sequence_shape(x)
        if self.axis == 2 and time is None:
            raise InputError("axis 2 needs a window of fixed length", fix="use `axis: -1`", key=("axis",))
        return time, len(self.attributes.directions) * self.hidden_size

    def params(self, x: Shape) -> dict[str, Param]:
        shapes = self.attributes.tensor_shapes(sequence_shape(x)[1])
        return {name: Param(shape, Uniform.for_fan_in(self.hidden_size)) for name, shape in shapes.items()}

    def spans_time(self, x: Shape) -> bool:
        return True

    def to_onnx(self, graph: OnnxBuilder, x: str, **weights: Array) -> str:
        return write_stack(graph, self.attributes, x, weights)
