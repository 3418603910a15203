import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from layers import build
from layers.base import KINDS
from layers.export.builder import OnnxBuilder
from layers.export.onnx_layers import Value, write_layers
from layers.export.onnx_model import onnx_model
from layers.kinds.boundary.spec import Input
from layers.runtime.network import Network
from tests.layers.cases import CASES, Case

BATCHES = [([5, 0, 1, 9, 2], 11), ([1], 1), ([0, 0], 0)]
"""The lengths, and the width that they are padded to."""

MORE_CASES = [
    Case(KINDS[kind], options, (shape,))
    for kind, options, shape in [
        ("conv1d", {"filters": 2, "kernel": 2, "stride": 3, "padding": [2, 3]}, (None, 2)),
        ("conv1d", {"filters": 2, "kernel": 5, "stride": 2, "padding": 0}, (None, 2)),
        (
            "pool2d",
            {"kind": "average", "window": 3, "padding": 1, "count_padding": True, "rounding": "ceil"},
            (1, 6, 8),
        ),
        ("local_response_norm", {"size": 7, "alpha": 0.5}, (2, 1, 1)),
        ("fake_quantize", {"min": 0.5, "max": 2}, (8,)),
        ("embedding", {"one_hot_up_to": 64}, (None,)),
    ]
]


def exported(network):
    graph, inputs = OnnxBuilder(), {}
    graph.input("samples", "int32", ["batch"])
    for node in network.graph:
        if isinstance(node.layer, Input):
            shape = ["batch", *(size or "time" for size in node.shape)]
            x = graph.input(node.name, "int64" if node.layer.levels else "float32", shape)
            inputs[x] = Value(x, node.timeline and "samples")
    for name, value in write_layers(graph, network, inputs, network.graph.outputs).items():
        shape = network.graph[network.graph.outputs[name]].shape
        graph.output(
            graph.claim(name), value.name, "float32", ["batch", *(size or "steps" for size in shape)]
        )
    return onnx_model(graph)


def drawn(node, lengths, width):
    """With NaN, or a code far out of range, in the padding."""
    shape = (len(lengths), *(size or width for size in node.shape))
    levels = node.layer.levels
    x = (torch.rand(shape) * torch.tensor(levels)).long() if levels else torch.randn(shape)
    if node.timeline:
        x[torch.arange(width) >= torch.tensor(lengths)[:, None]] = 10**6 if levels else torch.nan
    return x


def assert_parity(network):
    for node in network.graph:  # scales of 1 and offsets of 0 would hide faults
        for tensor in network.weights(node.name).values():
            tensor.detach().add_(0.3 * torch.rand_like(tensor))
    model, options = exported(network), onnxruntime.SessionOptions()
    onnx.checker.check_model(model, full_check=True)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    nodes = [node for node in network.graph if isinstance(node.layer, Input)]
    for lengths, width in BATCHES:
        inputs = {node.name: drawn(node, lengths, width) for node in nodes}
        samples = {"samples": torch.tensor(lengths, dtype=torch.int32)}
        found = session.run(None, {name: x.numpy() for name, x in (inputs | samples).items()})
        expected = network(inputs | samples, {node.name: lengths for node in nodes if node.timeline})
        for y, wanted in zip(found, expected.values(), strict=True):
            steps = wanted.shape[1]
            np.testing.assert_allclose(y[:, :steps], wanted.detach().numpy(), atol=1e-5, rtol=1e-5)
            assert not y[:, steps:].any()


@pytest.mark.parametrize("case", CASES + MORE_CASES, ids=str)
def test_onnx_runtime_agrees_with_the_network(case):
    assert_parity(Network(case.graph("torch")))


@pytest.mark.parametrize("pooling", ["average", "max", "last"])
def test_lengths_follow_a_sequence_through_strides_and_recurrence(pooling):
    layers = [
        {"type": "conv1d", "filters": 4, "stride": 2},
        {"type": "attention", "heads": 2},
        {"type": "conv1d", "filters": 3, "kernel": 2, "padding": 0},
        {"type": "rnn", "hidden_size": 2, "bidirectional": True},
        {"type": "global_pool", "kind": pooling},
    ]
    assert_parity(build(layers, {"x": (None, 3)}))


@pytest.mark.parametrize(
    ("layer", "shape", "operator"),
    [({"type": "dense", "units": 3}, (4,), "Gemm"), ({"type": "conv2d", "filters": 2}, (1, 4, 4), "Conv")],
)
def test_batch_norm_is_folded_whatever_the_engine(layer, shape, operator, engine):
    network = build([layer | {"bias": False}, "batch_norm"], {"x": shape}, engine)
    assert [node.op_type for node in exported(network).graph.node] == [operator, "Identity"]
    assert_parity(network)
