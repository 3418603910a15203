"""Converts the plain data of an `OnnxBuilder` to an ONNX model."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from layers.export.builder import EMBEDDED, Array, Declared, OnnxBuilder, Step

OPSETS = {"": 18, "ai.onnx.ml": 2}
IR_VERSION = 8
"""The ONNX file format version that goes with opset 18. The onnx package's default is too new for runtimes."""
ML_OPERATORS = ("LabelEncoder",)


def onnx_model(graph: OnnxBuilder, metadata: Mapping[str, str] | None = None) -> onnx.ModelProto:
    """Build the ONNX model of `graph`, leaving out the operators and constants that no output needs."""
    needed, steps = set(graph.outputs), []
    for step in reversed(graph.steps):
        if step.output in needed:
            needed.update(step.inputs)
            steps.append(step)
    nodes: list[onnx.NodeProto] = []
    tensors = {name: _as_array(*constant) for name, constant in graph.constants.items() if name in needed}
    for step in reversed(steps):
        nodes += _spliced(step, tensors) if step.op == EMBEDDED else [_node(step)]
    body = helper.make_graph(
        nodes,
        "stackfit",
        [_declaration(*each) for each in graph.inputs.items()],
        [_declaration(*each) for each in graph.outputs.items()],
    )
    domains = sorted({"", *(node.domain for node in nodes)})
    opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in domains]
    model = helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="stackfit")
    for name, array in tensors.items():
        _add_tensor(model.graph, name, array)
    helper.set_model_props(model, dict(metadata or {}))
    return model


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _node(step: Step) -> onnx.NodeProto:
    attributes = {"to": _element_type(step.attributes["to"])} if step.op == "Cast" else step.attributes
    domain = "ai.onnx.ml" if step.op in ML_OPERATORS else None
    outputs = [step.output, f"{step.output}/indices"] if step.op == "TopK" else [step.output]
    return helper.make_node(step.op, step.inputs, outputs, step.output, domain=domain, **attributes)


def _spliced(step: Step, tensors: dict[str, Array]) -> list[onnx.NodeProto]:
    """Return an embedded model's nodes, renamed for the outer graph, and add its weights to `tensors`.

    The weights are named by a hash of their content, so a shared layer stores them once.
    """
    inner = onnx.GraphProto()
    inner.CopyFrom(step.attributes["model"].graph)
    names = {"": ""} | dict(zip((each.name for each in inner.input), step.inputs, strict=True))
    for name, array in step.attributes["tensors"].items():
        digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
        names[name] = digest.hexdigest()
        tensors[names[name]] = array
    _rename(inner, lambda name: names.get(name, f"{step.output}/{name}"))
    return [*inner.node, helper.make_node("Identity", [inner.output[0].name], [step.output], step.output)]


def _rename(graph: onnx.GraphProto, new_name: Callable[[str], str]) -> None:
    """Rename the values and nodes of a graph, and of the branches and loops within it."""
    for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info, *graph.node):
        each.name = new_name(each.name)
    for node in graph.node:
        node.input[:], node.output[:] = list(map(new_name, node.input)), list(map(new_name, node.output))
        del node.metadata_props[:]  # the exporter's stack traces, with this machine's paths
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new_name)


def _declaration(name: str, declared: Declared) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, _element_type(declared.dtype), declared.shape, declared.meaning
    )


def _as_array(value: Any, dtype: str | None) -> Array:
    array = np.asarray(value, dtype)
    return array.astype(np.float32, copy=False) if dtype is None and array.dtype.kind == "f" else array


def _add_tensor(graph: onnx.GraphProto, name: str, array: Array) -> None:
    """Add an initializer to `graph`. A numeric one is built in place, since protobuf cannot copy over 2 GB."""
    if array.dtype.kind in "OU":
        graph.initializer.append(numpy_helper.from_array(array, name))
    else:
        tensor = graph.initializer.add(name=name, dims=array.shape, data_type=_element_type(array.dtype.name))
        tensor.raw_data = array.tobytes()
