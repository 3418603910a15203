"""A recurrent stack as ONNX's own recurrent operators, one for each layer."""

from collections.abc import Mapping
from typing import Any

from layers.export.builder import Array, OnnxBuilder
from layers.kinds.rnn.attributes import RnnAttributes

OPERATORS = {"lstm": "LSTM", "gru": "GRU", "rnnReLU": "RNN", "rnnTanh": "RNN"}
GATE_ORDER = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnnReLU": (0,), "rnnTanh": (0,)}
"""Which of torch's gates stands at each of ONNX's places."""


def write_stack(graph: OnnxBuilder, rnn: RnnAttributes, x: str, weights: Mapping[str, Array]) -> str:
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
        states = graph.node(OPERATORS[rnn.op], x, *matrices, bias, lengths, **_attributes(rnn))
        x = graph.reshape(graph.node("Transpose", states, perm=[0, 2, 1, 3]), 2, len(rnn.directions) * size)
    return graph.node("Transpose", x, perm=[1, 0, 2])


def _attributes(rnn: RnnAttributes) -> dict[str, Any]:
    particular: dict[str, dict[str, Any]] = {
        "gru": {"linear_before_reset": 1},
        "rnnReLU": {"activations": ["Relu"] * len(rnn.directions)},
    }
    direction = "bidirectional" if rnn.bidirectional else "forward"
    return {"hidden_size": rnn.hidden_size, "direction": direction, **particular.get(rnn.op, {})}
