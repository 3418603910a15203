import pytest

from layers.base import KINDS
from layers.kinds.activation.spec import Activation
from layers.passes import speed
from layers.runtime import engines

CNN = """\
network:
  layers:
    - {type: input, shape: [2, 6, 6]}
    - {type: conv2d, filters: 3}
    - batch_norm
    - tanh
    - pool2d
train: {accelerator: cpu}
"""
FAULTS = {
    "values": lambda call, x: 1.01 * x.tanh(),
    "gradients": lambda call, x: x.tanh().detach() + (x - x.detach()),
    "inferring": lambda call, x: x.tanh() if call.training else x,
    "nan": lambda call, x: x.tanh() * float("nan"),
}


@pytest.fixture
def cnn(put):
    return put("cnn.yaml", CNN)


def test_each_layer_is_shown_with_its_engine(stackfit, cnn):
    outcome = stackfit("verify", cnn, "network.layers.pool2d.engine=torch")
    for pattern in ("conv2d +tuned +ok", "pool2d +torch +ok", "whole network +ok"):
        assert outcome.says(pattern)


def test_a_network_on_data_passes(stackfit, run_file):
    assert stackfit("verify", run_file).says("agree with the reference")


@pytest.mark.parametrize("kernel", FAULTS.values(), ids=FAULTS)
def test_a_broken_engine_fails_and_is_blamed_alone(stackfit, cnn, monkeypatch, kernel):
    KINDS.import_beside(Activation, "engines")
    monkeypatch.setitem(engines._kernels, (Activation, "tuned"), (kernel, None))
    outcome = stackfit("verify", cnn, status=1)
    assert outcome.says("tanh +tuned +FAILED")
    assert outcome.says("pool2d +tuned +ok")
    stackfit("verify", cnn, "engine=torch")


def test_a_broken_pass_fails_the_whole_network(stackfit, cnn, monkeypatch):
    monkeypatch.setattr(speed, "_is_relu", lambda node: isinstance(node.layer, Activation))
    outcome = stackfit("verify", cnn, status=1)
    assert outcome.says("whole network +FAILED")
    assert outcome.says("tanh +tuned +ok")
