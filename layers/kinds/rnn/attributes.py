"""The settings of a stacked RNN, as in CNTK's `OptimizedRNNStack`, and their binary format."""

import struct
from dataclasses import dataclass
from typing import Self

from layers.errors import InputError, listing

GATES = {"lstm": 4, "gru": 3, "rnnReLU": 1, "rnnTanh": 1}
LEGACY_NAMES = {"LSTM": "lstm", "GRU": "gru", "RNN_RELU": "rnnReLU", "RNN_TANH": "rnnTanh"}
AXES = (-1, 2)

_COUNTS = struct.Struct("<QQQ")
_AXIS = struct.Struct("<i")
_END_OF_NAME = b"\0\0"


@dataclass(frozen=True)
class RnnAttributes:
    op: str
    hidden_size: int
    num_layers: int = 1
    bidirectional: bool = False
    axis: int = -1
    """The time axis, in CNTK's numbering: -1 for a sequence of any length, or 2 for the first axis of a fixed-size
    `(time, features)` sample.
    """

    def __post_init__(self) -> None:
        if self.op not in GATES:
            raise InputError(
                f"unknown cell type `{self.op}`", fix=f"use one of {listing(GATES)}", key=("op",)
            )
        if self.axis not in AXES:
            raise InputError(f"cannot recur along axis {self.axis}", fix="use -1 or 2", key=("axis",))
        for name in ("hidden_size", "num_layers"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InputError(
                    f"`{name}` cannot be {value!r}", fix="give a positive whole number", key=(name,)
                )

    @property
    def directions(self) -> tuple[str, ...]:
        """The suffix of each direction's tensors."""
        return ("", "_reverse") if self.bidirectional else ("",)

    def tensor_shapes(self, input_dim: int) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor by its torch name, in the order of CNTK's flat vector: matrices, then biases."""
        rows, matrices, biases = GATES[self.op] * self.hidden_size, {}, {}
        for layer in range(self.num_layers):
            width = len(self.directions) * self.hidden_size if layer else input_dim
            for direction in self.directions:
                for kind, columns in (("ih", width), ("hh", self.hidden_size)):
                    matrices[f"weight_{kind}_l{layer}{direction}"] = (rows, columns)
                    biases[f"bias_{kind}_l{layer}{direction}"] = (rows,)
        return {**matrices, **biases}

    def parameter_shape(self, input_dim: int) -> tuple[int, int]:
        """The shape that CNTK reports for the flat vector.

        >>> RnnAttributes("lstm", 3).parameter_shape(2)
        (3, 28)
        """
        directions, hidden = len(self.directions), self.hidden_size
        widths = input_dim + (self.num_layers - 1) * directions * hidden
        return hidden, directions * GATES[self.op] * (widths + self.num_layers * (hidden + 2))

    def to_bytes(self, legacy: bool = False) -> bytes:
        """Serialise the settings in CNTK's binary format.

        The legacy format, of model versions before 14, has other names for the cells and no axis.
        """
        if legacy and self.axis != -1:
            raise InputError("the legacy record has no axis", fix="write the current form")
        name = next(old for old, new in LEGACY_NAMES.items() if new == self.op) if legacy else self.op
        counts = _COUNTS.pack(self.bidirectional, self.num_layers, self.hidden_size)
        return counts + name.encode("utf-16-le") + _END_OF_NAME + (b"" if legacy else _AXIS.pack(self.axis))

    @classmethod
    def from_bytes(cls, data: bytes, legacy: bool = False) -> Self:
        """Parse settings in CNTK's binary format. The bytes do not say if they are `legacy`, so the caller must."""
        end = len(data) - (0 if legacy else _AXIS.size)
        name = bytes(data[_COUNTS.size : max(end, 0)])
        if len(name) % 2 or not name.endswith(_END_OF_NAME):
            fix = "give one whole record, with `legacy=True` only if it has no axis"
            raise InputError(f"these {len(data)} bytes are not a record of RNN attributes", fix=fix)
        bidirectional, num_layers, hidden_size = _COUNTS.unpack_from(data)
        op = name.removesuffix(_END_OF_NAME).decode("utf-16-le", errors="replace")
        if legacy:
            return cls(LEGACY_NAMES.get(op, op), hidden_size, num_layers, bool(bidirectional))
        return cls(op, hidden_size, num_layers, bool(bidirectional), *_AXIS.unpack_from(data, end))
