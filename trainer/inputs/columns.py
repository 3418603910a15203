"""What the inputs that put several columns of a table side by side share."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Protocol

from trainer.data.rows import Array
from trainer.inputs.base import InputEncoder
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probes

if TYPE_CHECKING:
    from torch import Tensor


class EncodedColumn(Protocol):
    """How one column of a table becomes features on the last axis of an input."""

    @property
    def name(self) -> str: ...

    @property
    def width(self) -> int:
        """The number of features that the column becomes."""

    def treatment(self) -> str:
        """Say in a few words what the column is taken for, for the user to read."""

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        """Write the operators that compute the column's features from its port, and yield their results' names."""

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        """Yield the column's features, computed from its values in `x`, whose last axis has the size 1."""


class ColumnsEncoder(InputEncoder):
    """An input that joins the features of its `columns` on the last axis. By default each column has one port."""

    if TYPE_CHECKING:  # each kind declares the field itself, with the type of column that it stores
        columns: Sequence[EncodedColumn]

    @property
    def width(self) -> int:
        """The number of features of all the columns together."""
        return sum(column.width for column in self.columns)

    def treatments(self) -> dict[str, str]:
        return {column.name: column.treatment() for column in self.columns}

    def places(self) -> dict[str, slice]:
        ends = accumulate(column.width for column in self.columns)
        return {each.name: slice(end - each.width, end) for each, end in zip(self.columns, ends, strict=True)}

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        pairs = zip(self.columns, ports, strict=True)
        features = [feature for column, port in pairs for feature in column.to_onnx(onnx, port)]
        return onnx.graph.node("Concat", *features, axis=-1)

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        pairs = zip(self.columns, values, strict=True)
        return [feature for column, x in pairs for feature in column.to_torch(reading, x)]

    def draw_first_features(self, probes: Probes, count: int) -> dict[str, Array]:
        """Make up `count` values of each column's first feature, spread as in training, to check an export on."""
        features = probes.numbers(self.name, (count, self.width))
        return {name: features[:, place.start] for name, place in self.places().items()}
