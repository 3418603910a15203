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
"""A weight tensor with fewer values stays in floats, as its scales and nodes would cost most of the saving."""


def quantize(conversion: Conversion, calibration: Rows) -> onnx.ModelProto:
    """Give the model in eight bits, with ranges from the `calibration` rows.

    Layers that read raw, unstandardised inputs stay in floats.
    """
    model = conversion.to_onnx()
    if chosen := _choose_integer_nodes(model.graph, conversion.graph.unscaled):
        model = _use_integer_arithmetic(model, chosen, conversion, calibration)
    _store_weights_as_bytes(model.graph, conversion.graph.unscaled)
    return model


def _choose_integer_nodes(graph: onnx.GraphProto, unscaled: set[str]) -> list[str]:
    """Name the nodes to run in int8: convolutions and products with weights, and the ReLUs and reshapes after them.

    Including the ReLU lets the product spend its whole 8-bit range on positive values. ONNX Runtime runs that pair in
    integers only if the next node is quantised too, and for a grouped dense layer the next node is a `Reshape`.
    """
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    products = [
        node
        for node in graph.node
        if node.op_type in PRODUCTS
        and node.name not in unscaled
        and (node.op_type == "Conv" or ranks.get(node.input[1]) == 2)
    ]

    def find_readers(op: str, sources: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        results = {node.output[0] for node in sources}
        return [node for node in graph.node if node.op_type == op and node.input[0] in results]

    relus = find_readers("Relu", products)
    return [node.name for node in products + relus + find_readers("Reshape", relus)]


class _Feeds:
    """Batches of inputs, behind the interface from which ONNX Runtime's calibration reads."""

    def __init__(self, feeds: Iterator[dict[str, Array]]) -> None:
        self.feeds = feeds

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def _use_integer_arithmetic(
    model: onnx.ModelProto, nodes: list[str], conversion: Conversion, calibration: Rows
) -> onnx.ModelProto:
    ranges = {
        name: [{"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}]
        for name, (scale, zero) in _spread_grids(model.graph, conversion.graph.grids).items()
    }
    add_pre_process_metadata(model)  # batch norm is folded already, which is what its own preparation is for
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            _Feeds(conversion.make_feeds(calibration, BATCH_SIZE)),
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


def _spread_grids(
    graph: onnx.GraphProto, trained: dict[str, tuple[float, int]]
) -> dict[str, tuple[float, int]]:
    """Propagate quantisation scales and zero points through operators that only move values, such as `Reshape`.

    `trained` and the result map a tensor's name to its scale and zero point.
    """
    grids = dict(trained)
    for node in graph.node:
        if node.op_type in ("Reshape", "Transpose", "MaxPool", "Slice", "Pad") and node.input[0] in grids:
            grids[node.output[0]] = grids[node.input[0]]
    return grids


def _store_weights_as_bytes(graph: onnx.GraphProto, unscaled: set[str]) -> None:
    """Store the large weights of embeddings, recurrences and grouped products as bytes, with their scales.

    A runtime turns them back into floats once, when it loads the model.
    """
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
