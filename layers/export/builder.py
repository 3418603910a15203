"""An ONNX graph under construction, as plain data. Declarations write to it without NumPy or onnx."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from layers.shapes import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Operand: TypeAlias = "str | float | Sequence[Any] | Array | None"
"""The name of a value, a constant, or `None` for an optional input that is left out."""

STRING = "object"
"""The NumPy type in which ONNX Runtime takes and gives strings."""
EMBEDDED = "Embedded"
"""The `op` of a step that stands for the operators of another model."""
LOWEST = -3.4e38
"""Stands in for minus infinity where a whole row may be masked, which would otherwise give NaN."""


class Step(NamedTuple):
    op: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


class Declared(NamedTuple):
    """An input or output of the graph. An axis of free size has a name."""

    dtype: str
    shape: Sequence[int | str]
    meaning: str


@dataclass
class OnnxBuilder:
    """Values have the batch axis first. Ragged ones are padded, and the padding may hold anything."""

    int8: bool = False
    """The graph will be quantised."""

    scope: str = ""
    """The layer being written, which also sets the next four."""
    input_shapes: tuple[Shape, ...] = ()
    shape: Shape = ()
    lengths: str | None = None
    """If its input is ragged: int64, `(batch,)`."""
    owner: str | None = None
    """If it shares its weights, the name of their owner. Its uses then share their constants too."""

    inputs: dict[str, Declared] = field(default_factory=dict)
    outputs: dict[str, Declared] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    constants: dict[str, tuple[Any, str | None]] = field(default_factory=dict)
    grids: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The scale and zero code of the values whose 8-bit range was settled in training."""
    unscaled: set[str] = field(default_factory=set)
    """The results of layers that read inputs in their raw units, which 8 bits cannot hold side by side."""
    _names: set[str] = field(default_factory=lambda: {""})
    _shared: dict[tuple[object, ...], str] = field(default_factory=dict)

    def claim(self, name: str) -> str:
        """`name`, with underscores after it if it is taken."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, dtype: str, shape: Sequence[int | str], meaning: str = "") -> str:
        name = self.claim(name)
        self.inputs[name] = Declared(dtype, shape, meaning)
        return name

    def output(self, claimed: str, x: str, dtype: str, shape: Sequence[int | str], meaning: str = "") -> None:
        self.steps.append(Step("Identity", [x], claimed, {}))
        self.outputs[claimed] = Declared(dtype, shape, meaning)

    def constant(self, value: Any, dtype: str | None = None) -> str:
        """By default floats become float32, and whole numbers int64."""
        name = self.claim(f"{self.scope}/constant_{len(self.constants)}")
        if self.owner is not None and hasattr(value, "tobytes"):
            name = self._shared.setdefault((self.owner, dtype, value.shape, value.tobytes()), name)
        self.constants[name] = value, dtype
        return name

    def node(self, op: str, *operands: Operand, **attributes: Any) -> str:
        """Add an operator of opset 18, and give the name of its first output.

        A reduction takes its axes as a second operand, or as `axes=`.
        """
        if op.startswith("Reduce") and "axes" in attributes:
            operands = (*operands, attributes.pop("axes"))
        inputs = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in operands]
        self.steps.append(Step(op, inputs, self.claim(f"{self.scope}/{op}_{len(self.steps)}"), attributes))
        return self.steps[-1].output

    def embed(self, model: object, tensors: Mapping[str, Array], inputs: Sequence[str]) -> str:
        """Add a whole ONNX model of the same opset, which has one output and reads these tensors by name."""
        return self.node(EMBEDDED, *inputs, model=model, tensors=tensors)

    def cast(self, x: str, dtype: str) -> str:
        return self.node("Cast", x, to=dtype)

    def size(self, x: str, axis: int) -> str:
        """The size of an axis, as a vector of one. Unlike in shapes, axis 0 is the batch."""
        return self.node("Shape", x, start=axis, end=axis + 1)

    def reshape(self, x: str, kept: int, *sizes: int) -> str:
        """Keep the first `kept` axes, and give the rest these sizes."""
        return self.node("Reshape", x, [*[0] * kept, *sizes])

    def linear(self, x: str, weight: Array, bias: "Array | None") -> str:
        """`x @ weight.T + bias`, at any rank."""
        y = self.node("MatMul", x, weight.T)
        return y if bias is None else self.node("Add", y, bias)

    def sin_cos(self, angles: str) -> tuple[str, str]:
        """From float64 to float32. Whole turns are taken off first, so a large angle loses nothing."""
        turn = self.constant(math.tau, "float64")
        reduced = self.cast(self.node("Mod", angles, turn, fmod=1), "float32")
        return self.node("Sin", reduced), self.node("Cos", reduced)

    def positions(self, x: str) -> str:
        """`(time,)`: 0, 1, 2 and so on, along a batch of sequences."""
        return self.node("Range", 0, self.node("Squeeze", self.size(x, 1)), 1)

    def mask(self, x: str) -> str:
        """`(batch, time)`: true at the real steps of a ragged `x`."""
        return self.node("Less", self.positions(x), self.node("Unsqueeze", self.lengths, [1]))

    def fill_gaps(self, x: str, value: float = 0.0) -> str:
        """`(batch, time, features)` with `value` in the padding, if there is any."""
        if self.lengths is None:
            return x
        return self.node("Where", self.node("Unsqueeze", self.mask(x), [2]), x, value)

    def widened(self, x: str, steps: int, rank: int = 3) -> str:
        """A batch of sequences, padded to at least this many steps."""
        lacking = self.node("Max", self.node("Sub", steps, self.size(x, 1)), 0)
        ends = self.node("Mul", lacking, [int(index == rank + 1) for index in range(2 * rank)])
        return self.node("Pad", x, ends)
