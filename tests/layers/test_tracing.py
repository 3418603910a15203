import io

import pytest
import torch

from layers import build
from layers.export.tracing import TraceableNetwork, traced
from layers.kinds.boundary.spec import Input
from layers.runtime.network import Network
from tests.layers.cases import CASES
from tests.layers.test_onnx import BATCHES, drawn

ONE_OF_EACH_KIND = {case.kind: case for case in sorted(CASES, key=lambda case: case.is_ragged)}.values()


def assert_parity(network):
    for node in network.graph:  # scales of 1 and offsets of 0 would hide faults
        for tensor in network.weights(node.name).values():
            tensor.detach().add_(0.3 * torch.rand_like(tensor))
    graph, traceable = network.graph, TraceableNetwork(network, network.graph.outputs)
    nodes = [node for node in graph if isinstance(node.layer, Input)]
    ragged = [node.name for node in nodes if node.timeline]

    def run(feed):
        values, steps = traceable(feed, dict.fromkeys(ragged, feed["lengths"]))
        timelines = {name: graph[source].timeline for name, source in graph.outputs.items()}
        return {name: steps[timelines[name]].pad(y) if timelines[name] else y for name, y in values.items()}

    def fed(lengths, width):
        return {node.name: drawn(node, lengths, width) for node in nodes} | {"lengths": torch.tensor(lengths)}

    example, file = fed([50, 2, 7, 0], 50), io.BytesIO()
    free_axes = {name: [0, 1] if name in ragged else [0] for name in example}
    torch.export.save(traced(run, example, free_axes), file)
    program = torch.export.load(file).module()
    for lengths, width in [*BATCHES, ([2, 1], 2), ([70] * 40, 70)]:
        feed = fed(lengths, width)
        expected = network(feed, dict.fromkeys(ragged, lengths))
        for y, wanted in zip(program(feed).values(), expected.values(), strict=True):
            steps = wanted.shape[1]
            torch.testing.assert_close(y[:, :steps], wanted, atol=1e-5, rtol=1e-5)
            assert not y[:, steps:].any()


@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=str)
def test_a_traced_layer_agrees_with_the_network(case):
    assert_parity(Network(case.graph("torch")))


def test_lengths_follow_a_sequence_through_strides_and_recurrence():
    layers = [
        {"type": "conv1d", "filters": 4, "stride": 2},
        {"type": "conv1d", "filters": 3, "kernel": 2, "padding": 0},
        {"type": "rnn", "op": "gru", "hidden_size": 2},
        {"type": "global_pool", "kind": "max"},
    ]
    assert_parity(build(layers, {"x": (None, 3)}))
