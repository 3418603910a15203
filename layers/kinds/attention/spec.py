from typing import TYPE_CHECKING

from pydantic import PositiveInt

from layers.base import CarriesState, Param, ReadsSeparateSequences, Uniform
from layers.errors import InputError
from layers.export.builder import LOWEST, Array, OnnxBuilder
from layers.graph import Node
from layers.options import Rate
from layers.shapes import Shape, sequence_shape

if TYPE_CHECKING:
    from layers.wiring import Site

SLOWEST_WAVELENGTH = 10_000.0


class Attention(CarriesState, kind="attention"):
    """Multi-head self-attention over a sequence, ignoring padding. The output has the input's shape.

    It uses rotary position embeddings (Su and others, "RoFormer", 2021): each head's queries and keys are rotated by
    angles that grow with the step, so attention can depend on distance, at any length. The weights have the layout of
    torch's `MultiheadAttention`. For a transformer, put this layer in one residual block, and two dense layers in the
    next.

    With `from: [a, b]`, each step of `a` attends to all the steps of `b`, which may have another length and other
    features. There are no rotary positions then. This is how a `decoder` reads its encoder.
    """

    arity = (1, 2)
    examples = [
        ({"heads": 2}, (None, 4), (None, 3)),
        ({"dropout": 0.3}, (None, 3), (5, 2)),
        ({}, (2, 3), (None, 3)),
        ({"heads": 2}, (None, 8)),
        ({"causal": True}, (None, 3)),
        ({"heads": 2, "positions": False}, (4, 6)),
        ({"heads": 2, "dropout": 0.3}, (None, 4)),
    ]

    heads: PositiveInt = 1
    """The number of heads, which share the features equally."""
    causal: bool = False
    """Let each step see only itself and earlier ones."""
    positions: bool = True
    """Apply rotary position embeddings. Without them, the attention scores do not depend on the steps' positions."""
    dropout: Rate = 0.0
    """While training, the probability of dropping each attention weight."""

    def place(self, site: "Site", *sources: Node) -> Node:
        if len(sources) == 1:
            return site.add(self, *sources)
        if self.causal:
            problem = "`causal` is for a sequence that attends to itself"
            raise InputError(problem, fix="remove it, or the second input", key=("causal",))
        return site.add(CrossAttention(heads=self.heads, dropout=self.dropout, positions=False), *sources)

    def output_shape(self, x: Shape, *others: Shape) -> Shape:
        for other in others:
            sequence_shape(other)
        if sequence_shape(x)[1] % self.heads:
            fix = "choose `heads` that divides the number of features"
            raise InputError(f"cannot share its input among {self.heads} heads", fix=fix, key=("heads",))
        return x

    def params(self, x: Shape, *_: Shape) -> dict[str, Param]:
        width = sequence_shape(x)[1]
        init = Uniform.for_fan_in(width)
        return {
            "in_proj_weight": Param((3 * width, width), init),
            "in_proj_bias": Param((3 * width,)),
            "out_proj_weight": Param((width, width), init),
            "out_proj_bias": Param((width,)),
        }

    def spans_time(self, *_: Shape) -> bool:
        return True

    def looks_ahead(self, *_: Shape) -> bool:
        return not self.causal

    def turning_rates(self, head_size: int) -> list[float]:
        """The rotary embedding's angle per step, in radians, for each pair of features `(i, i + head_size // 2)`.

        If `head_size` is odd, the last feature is not rotated. Without `positions` the list is empty.
        """
        pairs = head_size // 2 if self.positions else 0
        return [SLOWEST_WAVELENGTH ** (-pair / pairs) for pair in range(pairs)]

    def to_onnx(self, graph: OnnxBuilder, *inputs: str, **weights: Array) -> str:
        (x,), width = inputs, len(weights["out_proj_bias"])
        size = width // self.heads
        joint = graph.reshape(
            graph.linear(graph.fill_gaps(x), weights["in_proj_weight"], weights["in_proj_bias"]),
            2,
            3,
            self.heads,
            size,
        )
        joint = graph.node("Transpose", joint, perm=[2, 0, 3, 1, 4])
        q, k, v = (graph.node("Gather", joint, part) for part in range(3))  # (batch, heads, time, size)
        keys = graph.positions(x)
        queries = graph.node("Unsqueeze", keys, [1])
        q, k = (self._turned(graph, each, queries, size) for each in (q, k))
        scores = graph.node("MatMul", q, graph.node("Transpose", k, perm=[0, 1, 3, 2]))
        scores = graph.node("Mul", scores, size**-0.5)
        if self.causal:  # looking back never meets padding
            scores = graph.node("Where", graph.node("LessOrEqual", keys, queries), scores, LOWEST)
        elif graph.lengths is not None:
            scores = graph.node("Where", graph.node("Unsqueeze", graph.mask(x), [1, 2]), scores, LOWEST)
        mixed = graph.node("MatMul", graph.node("Softmax", scores), v)
        joined = graph.reshape(graph.node("Transpose", mixed, perm=[0, 2, 1, 3]), 2, width)
        return graph.linear(joined, weights["out_proj_weight"], weights["out_proj_bias"])

    def _turned(self, graph: OnnxBuilder, x: str, positions: str, size: int) -> str:
        """Apply the rotary embedding to `x` in ONNX, as `x * cos + partner * sin`.

        A feature's partner is the other feature of its pair. The first of each pair takes the negative angle.
        """
        rates = self.turning_rates(size)
        if not (pairs := len(rates)):
            return x
        unpaired = [0.0] if size % 2 else []
        signed = graph.constant([*(-rate for rate in rates), *rates, *unpaired], "float64")
        sin, cos = graph.sin_cos(graph.node("Mul", graph.cast(positions, "float64"), signed))
        order = [*range(pairs, 2 * pairs), *range(pairs), *range(2 * pairs, size)]
        partners = graph.node("Gather", x, order, axis=-1)
        return graph.node("Add", graph.node("Mul", x, cos), graph.node("Mul", partners, sin))


class CrossAttention(Attention, ReadsSeparateSequences):
    """An `attention` layer whose keys and values come from a second sequence, the memory."""

    def params(self, x: Shape, *others: Shape) -> dict[str, Param]:
        width, memory_width = (sequence_shape(each)[1] for each in (x, *others))
        return {
            "query_weight": Param((width, width), Uniform.for_fan_in(width)),
            "query_bias": Param((width,)),
            "memory_weight": Param((2 * width, memory_width), Uniform.for_fan_in(memory_width)),
            "memory_bias": Param((2 * width,)),
            "out_proj_weight": Param((width, width), Uniform.for_fan_in(width)),
            "out_proj_bias": Param((width,)),
        }

    def to_onnx(self, graph: OnnxBuilder, *inputs: str, **weights: Array) -> str:
        (x, memory), width = inputs, len(weights["query_bias"])
        size, graph.lengths = width // self.heads, graph.input_lengths[1]
        q = graph.reshape(
            graph.linear(x, weights["query_weight"], weights["query_bias"]), 2, self.heads, size
        )
        joint = graph.linear(graph.fill_gaps(memory), weights["memory_weight"], weights["memory_bias"])
        joint = graph.node("Transpose", graph.reshape(joint, 2, 2, self.heads, size), perm=[2, 0, 3, 1, 4])
        k, v = (graph.node("Gather", joint, part) for part in range(2))  # (batch, heads, memory, size)
        q, k = graph.node("Transpose", q, perm=[0, 2, 1, 3]), graph.node("Transpose", k, perm=[0, 1, 3, 2])
        scores = graph.node("Mul", graph.node("MatMul", q, k), size**-0.5)
        if graph.lengths is not None:
            scores = graph.node("Where", graph.node("Unsqueeze", graph.mask(memory), [1, 2]), scores, LOWEST)
        mixed = graph.node("MatMul", graph.node("Softmax", scores), v)
        joined = graph.reshape(graph.node("Transpose", mixed, perm=[0, 2, 1, 3]), 2, width)
        return graph.linear(joined, weights["out_proj_weight"], weights["out_proj_bias"])
