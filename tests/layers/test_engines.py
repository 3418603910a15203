import math
from dataclasses import replace

import pytest
import torch

from layers import InputError, build
from layers.runtime.engines import choose

IMAGE = {"x": (2, 4, 4)}
CONV = {"type": "conv2d", "filters": 2}


def choice_on_a_gpu(layer, shape):
    """Choosing touches no tensor, so it can be done for a device that is not there."""
    network = build([layer | {"name": "it"}], {"x": shape}, "cudnn")
    return choose(replace(network.call(network.graph["it"]), device=torch.device("cuda")))


@pytest.fixture
def cudnn_installed(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)


def copies(network):
    return [node.name for node in network.plan_for(training=True).graph if node.name not in network.graph]


@pytest.mark.parametrize(("asked", "given"), [("auto", "tuned"), ("cudnn", "torch")])
def test_a_fallback_says_why(asked, given):
    choice = build([CONV], IMAGE, asked).engines["conv2d"]
    assert (choice.engine, choice.declined) == (given, {"cudnn": "needs a CUDA device"})


def test_a_list_is_taken_as_written():
    with pytest.raises(
        InputError, match=r"conv2d \(conv2d\): no engine can run it: cudnn needs a CUDA device"
    ):
        build([CONV], IMAGE, ["cudnn"])


def test_an_unknown_engine_is_refused():
    with pytest.raises(InputError, match="unknown engine 'fast'"):
        build([CONV], IMAGE, "fast")


def test_a_layer_or_a_block_can_choose_its_own():
    block = {"type": "block", "engine": "reference", "layers": ["tanh", {"type": "relu", "engine": "torch"}]}
    engines = build([CONV, block], IMAGE).engines
    found = [engines[name].engine for name in ("conv2d", "block.0.tanh", "block.0.relu")]
    assert found == ["tuned", "reference", "torch"]


@pytest.mark.usefixtures("cudnn_installed")
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (CONV, (2, 4, 4)),
        ({"type": "rnn", "hidden_size": 2}, (None, 2)),
        ({"type": "batch_norm"}, (2, 2, 2, 2)),
        ({"type": "batch_norm", "blend": 0.5, "frozen": True}, (2,)),
        ({"type": "batch_norm", "time_constant": math.inf, "blend_time_constant": math.inf}, (2,)),
    ],
)
def test_cudnn_takes_what_it_can_run(layer, shape):
    assert choice_on_a_gpu(layer, shape).engine == "cudnn"


@pytest.mark.usefixtures("cudnn_installed")
@pytest.mark.parametrize(
    ("layer", "shape", "reason"),
    [
        ({"type": "batch_norm"}, (2, 2, 2, 2, 2), "at most 4 axes"),
        ({"type": "batch_norm", "epsilon": 1e-6}, (2,), "epsilon of at least"),
        ({"type": "batch_norm", "blend": 0.5}, (2,), "cannot blend"),
        ({"type": "batch_norm", "blend": 1}, (2,), "cannot blend"),
        ({"type": "batch_norm", "blend_time_constant": 100}, (2,), "cannot blend"),
        ({"type": "relu"}, (2,), "no kernel"),
    ],
)
def test_cudnn_declines_outside_its_limits(layer, shape, reason):
    choice = choice_on_a_gpu(layer, shape)
    assert choice.engine == "torch"
    assert reason in choice.declined["cudnn"]


@pytest.mark.usefixtures("cudnn_installed")
def test_cudnn_declines_when_it_is_switched_off(monkeypatch):
    monkeypatch.setattr(type(torch.backends.cudnn), "enabled", False)
    assert "switched off" in choice_on_a_gpu(CONV, (2, 4, 4)).declined["cudnn"]


def test_neighbours_that_agree_need_no_copy():
    assert copies(build([CONV, "relu", "flatten"], IMAGE, "torch")) == []


def test_copies_surround_a_change_of_precision():
    network = build(["relu", {"type": "tanh", "engine": "reference"}, "abs"], {"x": (3,)})
    assert copies(network) == ["relu.as_float64", "tanh.as_float32"]
    assert network({"x": torch.randn(2, 3)})["abs"].dtype == torch.float32


def test_copies_surround_a_change_of_layout():
    network = build([CONV, "relu"], IMAGE)
    assert copies(network) == ["x.as_channels_last", "relu.as_contiguous"]
    assert network({"x": torch.randn(2, 2, 4, 4)})["relu"].is_contiguous()


def test_readers_with_the_same_needs_share_a_copy():
    layers = [CONV, CONV | {"from": "x"}, {"type": "add", "from": ["conv2d", "conv2d_2"]}]
    assert copies(build(layers, IMAGE)) == ["x.as_channels_last", "add.as_contiguous"]
