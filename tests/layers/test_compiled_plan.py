"""Small networks infer through ONNX Runtime, with the results that torch gives."""

import pytest
import torch

from layers import build
from layers.export.compiled_plan import CompiledPlan, compile_if_small

LAYERS = [{"type": "dense", "units": 5}, "batch_norm", "relu", {"type": "dense", "name": "y", "units": 2}]


def test_a_compiled_network_gives_torchs_results_from_its_own_copy_of_the_weights():
    network, x = build(LAYERS, inputs={"x": (3,)}, engine="auto"), torch.randn(4, 3)
    expected = network({"x": x})["y"].detach()
    compile_if_small(network)
    network.load_weights("y", bias=[9.0, 9.0])
    with torch.no_grad():
        torch.testing.assert_close(network({"x": x})["y"], expected)
    assert network({"x": x})["y"].requires_grad  # gradients need torch


@pytest.mark.parametrize(
    ("layers", "shape", "engine"),
    [
        (LAYERS, (3,), "torch"),
        (LAYERS, (None, 3), "auto"),
        ([{"type": "dense", "units": 1500}], (1500,), "auto"),
    ],
)
def test_other_networks_stay_with_torch(layers, shape, engine):
    network = build(layers, inputs={"x": shape}, engine=engine)
    compile_if_small(network)
    assert not isinstance(network.plan_for(training=False), CompiledPlan)
