"""An ONNX graph under construction, as plain data, so that layer classes need not import onnx or NumPy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from layers.shapes import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Operand: TypeAlias = "str | float | Sequence[Any] | Array | None"
"""An input of an ONNX operator: a value's name, a constant, or `None` for an omitted optional input."""

STRING = "object"
"""The NumPy type in which ONNX Runtime takes and gives strings."""
EMBEDDED = "Embedded"
"""The `op` of a placeholder step, which is later replaced by all the operators of another ONNX model."""
LOWEST = -3.4e38
"""A finite substitute for minus infinity in masks. With true infinity, a fully masked row would give NaN."""


class Step(NamedTuple):
    op: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


class Declared(NamedTuple):
    """The type, shape and description of a graph's input or output. A dynamic axis has a name in place of a size."""

    dtype: str
    shape: Sequence[int | str]
    meaning: str


@dataclass
class OnnxBuilder:
    """Collects the operators and constants of an ONNX graph.

    Values have the batch axis first. Sequences of varying length are padded, and the padding may hold anything.
    """

    int8: bool = False
    """Whether the graph will be quantised to 8 bits."""

    scope: str = ""
    """The name of the layer being exported. `input_shapes`, `shape`, `lengths` and `owner` describe that layer."""
    input_shapes: tuple[Shape, ...] = ()
    shape: Shape = ()
    lengths: str | None = None
    """If the current layer reads sequences of varying length, the name of their lengths: int64, `(batch,)`."""
    input_lengths: Sequence[str | None] = ()
    """The same for each of its inputs, for a layer that reads separate sequences."""
    owner: str | None = None
    """If the current layer's weights are shared, the layer that owns them. All its uses share their constants too."""

    inputs: dict[str, Declared] = field(default_factory=dict)
    outputs: dict[str, Declared] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    constants: dict[str, tuple[Any, str | None]] = field(default_factory=dict)
    grids: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The quantisation scale and zero point of each value whose 8-bit range was fixed in training."""
    unscaled: set[str] = field(default_factory=set)
    """The values computed from inputs that are not scaled yet. Their columns can differ too much in size to share one
    8-bit range.
    """
    _names: set[str] = field(default_factory=lambda: {""})
    _shared: dict[tuple[object, ...], str] = field(default_factory=dict)

    def claim(self, name: str) -> str:
        """Reserve and return a unique name: `name`, with underscores appended if it is taken."""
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
        """Add a constant and return its name. Without `dtype`, floats become float32 and integers int64."""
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
        """Return the size of an axis of `x`, as a vector with one element. Axis 0 is the batch axis here."""
        return self.node("Shape", x, start=axis, end=axis + 1)

    def reshape(self, x: str, kept: int, *sizes: int) -> str:
        """Keep the first `kept` axes, and give the rest these sizes."""
        return self.node("Reshape", x, [*[0] * kept, *sizes])

    def linear(self, x: str, weight: Array, bias: "Array | None") -> str:
        """`x @ weight.T + bias`, at any rank."""
        y = self.node("MatMul", x, weight.T)
        return y if bias is None else self.node("Add", y, bias)

    def sin_cos(self, angles: str) -> tuple[str, str]:
        """Return the float32 sine and cosine of float64 angles.

        The angles are first reduced modulo 2 pi, so that large ones keep their precision.
        """
        turn = self.constant(math.tau, "float64")
        reduced = self.cast(self.node("Mod", angles, turn, fmod=1), "float32")
        return self.node("Sin", reduced), self.node("Cos", reduced)

    def positions(self, x: str) -> str:
        """Return the step indices 0, 1, 2, ... of the batch of sequences `x`, as `(time,)`."""
        return self.node("Range", 0, self.node("Squeeze", self.size(x, 1)), 1)

    def mask(self, x: str) -> str:
        """Return a `(batch, time)` mask that is true at the real steps of `x`, and false in its padding."""
        return self.node("Less", self.positions(x), self.node("Unsqueeze", self.lengths, [1]))

    def fill_gaps(self, x: str, value: float = 0.0) -> str:
        """Set the padding of `x`, which is `(batch, time, features)`, to `value`. Without padding, return `x`."""
        if self.lengths is None:
            return x
        return self.node("Where", self.node("Unsqueeze", self.mask(x), [2]), x, value)

    def widened(self, x: str, steps: int, rank: int = 3) -> str:
        """Pad the batch of sequences `x` with zeros at the end, so that it has at least `steps` steps."""
        lacking = self.node("Max", self.node("Sub", steps, self.size(x, 1)), 0)
        ends = self.node("Mul", lacking, [int(index == rank + 1) for index in range(2 * rank)])
        return self.node("Pad", x, ends)
