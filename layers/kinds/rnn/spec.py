from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from layers.base import CarriesState, Param, Uniform
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.kinds.rnn.attributes import GATES, RnnAttributes
from layers.options import Rate
from layers.shapes import Shape, sequence_shape

OPERATORS = {"lstm": "LSTM", "gru": "GRU", "rnnReLU": "RNN", "rnnTanh": "RNN"}
GATE_ORDER = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnnReLU": (0,), "rnnTanh": (0,)}
"""For each cell type, the indices of torch's gates in the order that ONNX expects."""


class Rnn(CarriesState, kind="rnn"):
    """A stack of recurrent layers, which outputs the top layer's hidden state at each step.

    If it is bidirectional, the forward state comes first and the backward state second. States start at zero, and the
    backward direction starts at each sequence's own last step. The cells and tensors are torch's, so a GRU applies its
    reset gate after the recurrent product. Concatenated in their declared order, the tensors form CNTK's flat weight
    vector.
    """

    examples = [
        *(({"op": op, "hidden_size": 3}, (None, 2)) for op in GATES),
        *(({"op": op, "hidden_size": 2, "num_layers": 2, "bidirectional": True}, (None, 3)) for op in GATES),
        ({"op": "gru", "hidden_size": 3, "bidirectional": True, "axis": 2}, (4, 2)),
        ({"hidden_size": 3, "num_layers": 2, "dropout": 0.3, "axis": 2}, (4, 2)),
    ]

    op: Literal["lstm", "gru", "rnnReLU", "rnnTanh"] = "lstm"
    """The type of recurrent cell."""
    hidden_size: PositiveInt
    """The size of each direction's state."""
    num_layers: Annotated[int, Field(ge=1, le=100)] = 1
    """Layers in the stack."""
    bidirectional: bool = False
    """Also run from the end to the start."""
    axis: Literal[-1, 2] = -1
    """The time axis, in CNTK's numbering. -1 accepts any sequence, and 2 requires a sequence of fixed length."""
    dropout: Rate = 0.0
    """The dropout rate between the layers of the stack while training."""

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

    def looks_ahead(self, x: Shape) -> bool:
        return self.bidirectional

    def to_onnx(self, graph: OnnxBuilder, x: str, **weights: Array) -> str:
        return _write_stack(graph, self.attributes, x, weights)


def _write_stack(graph: OnnxBuilder, rnn: RnnAttributes, x: str, weights: Mapping[str, Array]) -> str:
    """The stack as ONNX's own recurrent operators, one for each layer."""
    size = rnn.hidden_size
    rows = [gate * size + row for gate in GATE_ORDER[rnn.op] for row in range(size)]

    def per_direction(name: str) -> list[Array]:
        return [weights[name + direction][rows] for direction in rnn.directions]

    # Runtimes disagree on a length of 0, so an empty sequence runs one step, which stays in its padding.
    lengths = graph.lengths and graph.cast(graph.node("Max", graph.lengths, 1), "int32")
    x = graph.node("Transpose", graph.fill_gaps(x), perm=[1, 0, 2])
    for layer in range(rnn.num_layers):
        matrices = per_direction(f"weight_ih_l{layer}"), per_direction(f"weight_hh_l{layer}")
        biases = zip(per_direction(f"bias_ih_l{layer}"), per_direction(f"bias_hh_l{layer}"), strict=True)
        bias = [[*of_input, *of_state] for of_input, of_state in biases]
        states = graph.node(OPERATORS[rnn.op], x, *matrices, bias, lengths, **_operator_attributes(rnn))
        x = graph.reshape(graph.node("Transpose", states, perm=[0, 2, 1, 3]), 2, len(rnn.directions) * size)
    return graph.node("Transpose", x, perm=[1, 0, 2])


def _operator_attributes(rnn: RnnAttributes) -> dict[str, Any]:
    particular: dict[str, dict[str, Any]] = {
        "gru": {"linear_before_reset": 1},
        "rnnReLU": {"activations": ["Relu"] * len(rnn.directions)},
    }
    direction = "bidirectional" if rnn.bidirectional else "forward"
    return {"hidden_size": rnn.hidden_size, "direction": direction, **particular.get(rnn.op, {})}
