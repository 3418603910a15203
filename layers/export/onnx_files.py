"""Serialises an ONNX model. If it is too large for protobuf, its weights go into a second file."""

import math
from dataclasses import dataclass, field

import onnx
from onnx import external_data_helper, helper

LARGEST_INLINE = 2**31 - 2**26
"""The most bytes of weights to keep in the model file: protobuf's 2 GB, less room for operators and a tokenizer."""
SMALLEST_EXTERNAL = 1024
"""Tensors of fewer bytes always stay in the model file, because runtimes read shapes and axes from there."""
ALIGNMENT = 64


@dataclass(frozen=True)
class OnnxFiles:
    model: bytes
    external: dict[str, bytearray] = field(default_factory=dict)
    """The content of the files that must lie beside the model, by their names."""

    @property
    def size(self) -> int:
        return len(self.model) + sum(map(len, self.external.values()))


def serialize(model: onnx.ModelProto, file_name: str) -> OnnxFiles:
    """Return the contents of the file `file_name`, and of `FILE_NAME.data` if the weights need a file of their own.

    In that case the large weights are removed from `model` itself.
    """
    if sum(map(_count_bytes, model.graph.initializer)) <= LARGEST_INLINE:
        return OnnxFiles(model.SerializeToString())
    location, weights = f"{file_name}.data", bytearray()
    for tensor in model.graph.initializer:
        if tensor.HasField("raw_data") and (size := _count_bytes(tensor)) >= SMALLEST_EXTERNAL:
            weights += bytes(-len(weights) % ALIGNMENT)
            external_data_helper.set_external_data(tensor, location, len(weights), size)
            weights += tensor.raw_data
            tensor.ClearField("raw_data")
    return OnnxFiles(model.SerializeToString(), {location: weights})


def _count_bytes(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
