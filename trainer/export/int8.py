"""Eight-bit models: integer arithmetic where ONNX Runtime has it, and weights stored as bytes elsewhere."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from trainer.data.rows import Array, Rows
from trainer.export.conversion import Conversion

BATCH_SIZE = 32
PRODUCTS = ("Conv", "Gemm", "MatMul")
STORED_WEIGHTS = {
    "Gather": ([0], 1),
    "MatMul": ([1], 1),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), ([1, 2], 2)),
}
"""For each operator: which inputs are weights, and the axis along which their values share a scale."""
SMALLEST_STORED = 1024
"""Below this many values, the scales and nodes would cost most of what bytes save."""


def quantized(conversion: Conversion, calibration: Rows) -> onnx.ModelProto:
    """Layers that read raw, unstandardised inputs stay as they are."""
    model = conversion.to_onnx()
    if chosen := _integer_nodes(model.graph, conversion.graph.unscaled):
        model = _with_integer_arithmetic(model, chosen, conversion, calibration)
    _store_weights_as_bytes(model.graph, conversion.graph.unscaled)
    return model


def _integer_nodes(graph: onnx.GraphProto, unscaled: set[str]) -> list[str]:
    """The products with weights, and each ReLU on one, which lets all its codes be positive.

    ONNX Runtime runs that pair in integers only if what reads it takes codes, which a grouped dense layer does
    through its `Reshape`.
    """
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    products = [
        node
        for node in graph.node
        if node.op_type in PRODUCTS
        and node.name not in unscaled
        and (node.op_type == "Conv" or ranks.get(node.input[1]) == 2)
    ]

    def readers(op: str, sources: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        results = {node.output[0] for node in sources}
        return [node for node in graph.node if node.op_type == op and node.input[0] in results]

    relus = readers("Relu", products)
    return [node.name for node in products + relus + readers("Reshape", relus)]


class _Feeds:
    """What ONNX Runtime's calibration reads from."""

    def __init__(self, feeds: Iterator[dict[str, Array]]) -> None:
        self.feeds = feeds

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def _with_integer_arithmetic(
    model: onnx.ModelProto, nodes: list[str], conversion: Conversion, calibration: Rows
) -> onnx.ModelProto:
    ranges = {
        name: [{"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}]
        for name, (scale, zero) in _grids(model.graph, conversion.graph.grids).items()
    }
    add_pre_process_metadata(model)  # batch norm is folded already, which is what its own preparation is for
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            _Feeds(conversion.feeds(calibration, BATCH_SIZE)),
            op_types_to_quantize=[*PRODUCTS, "Relu", "Reshape"],
            nodes_to_quantize=nodes,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # with all 8 bits of a weight, sums saturate on x86 without VNNI
            extra_options={
                "TensorQuantOverrides": ranges,
                "ForceQuantizeNoInputCheck": True,
                "OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"],  # or a head has only 256 answers
            },
        )
        return onnx.load(path)


def _grids(graph: onnx.GraphProto, trained: dict[str, tuple[float, int]]) -> dict[str, tuple[float, int]]:
    """The trained grids, carried through the operators that only move or pick values."""
    grids = dict(trained)
    for node in graph.node:
        if node.op_type in ("Reshape", "Transpose", "MaxPool", "Slice", "Pad") and node.input[0] in grids:
            grids[node.output[0]] = grids[node.input[0]]
    return grids


def _store_weights_as_bytes(graph: onnx.GraphProto, unscaled: set[str]) -> None:
    """Embeddings, recurrences and grouped products. A runtime widens these once, when it loads the model."""
    tensors = {
        tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT
    }
    for node in [node for node in graph.node if node.op_type in STORED_WEIGHTS and node.name not in unscaled]:
        slots, axis = STORED_WEIGHTS[node.op_type]
        for name in [node.input[slot] for slot in slots]:
            if name not in tensors or (weight := numpy_helper.to_array(tensors[name])).size < SMALLEST_STORED:
                continue
            scale = np.abs(weight).max(axis, keepdims=True).clip(min=1e-30) / np.float32(127)
            codes = (weight / scale).round().astype(np.int8)
            tensors[name].CopyFrom(numpy_helper.from_array(codes, f"{name}/codes"))
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
            graph.node.insert(0, helper.make_node("Mul", [f"{name}/levels", f"{name}/scale"], [name]))
            graph.node.insert(
                0, helper.make_node("Cast", [f"{name}/codes"], [f"{name}/levels"], to=onnx.TensorProto.FLOAT)
            )
