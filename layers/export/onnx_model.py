"""From a builder's plain data to an ONNX model."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from layers.export.builder import EMBEDDED, Declared, OnnxBuilder, Step

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8
"""That of opset 17. The onnx package defaults to versions that no runtime takes yet."""
ML_OPERATORS = ("LabelEncoder",)


def onnx_model(graph: OnnxBuilder, metadata: Mapping[str, str] | None = None) -> onnx.ModelProto:
    """Without the steps and constants that no output needs."""
    needed, steps = set(graph.outputs), []
    for step in reversed(graph.steps):
        if step.output in needed:
            needed.update(step.inputs)
            steps.append(step)
    nodes: list[onnx.NodeProto] = []
    tensors = {name: _tensor(name, *constant) for name, constant in graph.constants.items() if name in needed}
    for step in reversed(steps):
        nodes += _spliced(step, tensors) if step.op == EMBEDDED else [_node(step)]
    body = helper.make_graph(
        nodes,
        "stackfit",
        [_declaration(*each) for each in graph.inputs.items()],
        [_declaration(*each) for each in graph.outputs.items()],
        list(tensors.values()),
    )
    domains = sorted({"", *(node.domain for node in nodes)})
    opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in domains]
    model = helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="stackfit")
    helper.set_model_props(model, dict(metadata or {}))
    return model


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _node(step: Step) -> onnx.NodeProto:
    attributes = {"to": _element_type(step.attributes["to"])} if step.op == "Cast" else step.attributes
    domain = "ai.onnx.ml" if step.op in ML_OPERATORS else None
    outputs = [step.output, f"{step.output}/indices"] if step.op == "TopK" else [step.output]
    return helper.make_node(step.op, step.inputs, outputs, step.output, domain=domain, **attributes)


def _spliced(step: Step, tensors: dict[str, onnx.TensorProto]) -> list[onnx.NodeProto]:
    """An embedded model's nodes. Its weights join `tensors` by their content, so a shared layer stores them once."""
    inner = onnx.compose.add_prefix_graph(step.attributes["model"].graph, f"{step.output}/")
    names = dict(zip((each.name for each in inner.input), step.inputs, strict=True))
    for tensor in inner.initializer:
        former, tensor.name = tensor.name, ""
        tensor.name = names[former] = hashlib.sha256(tensor.SerializeToString()).hexdigest()
        tensors[tensor.name] = tensor
    for node in inner.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        del node.metadata_props[:]  # the exporter's stack traces, with this machine's paths
    return [*inner.node, helper.make_node("Identity", [inner.output[0].name], [step.output], step.output)]


def _declaration(name: str, declared: Declared) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, _element_type(declared.dtype), declared.shape, declared.meaning
    )


def _tensor(name: str, value: Any, dtype: str | None) -> onnx.TensorProto:
    array = np.asarray(value, dtype)
    if dtype is None and array.dtype.kind == "f":
        array = array.astype(np.float32)
    return numpy_helper.from_array(array, name)
