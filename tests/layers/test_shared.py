import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from layers import InputError, Mode, build, scoped_mode
from layers.declarations import parse_layers
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.runtime.batch import Batch
from layers.runtime.parity import compare_layers, compare_whole
from layers.runtime.precompute import sweep
from layers.wiring import wire

PAIR = {"a": (4,), "b": (4,)}
DENSE = {"type": "dense", "units": 4}


def siamese(*layers, **options):
    return [
        {"type": "block", "name": "left", "from": "a", "layers": list(layers), **options},
        {"type": "shared", "name": "right", "layer": "left", "from": "b"},
        {"type": "subtract", "name": "gap", "from": ["left", "right"]},
    ]


def pair(rows=6):
    return {"a": torch.randn(rows, 4), "b": 3 + 2 * torch.randn(rows, 4)}


def test_two_uses_train_like_one_torch_module_called_twice(engine):
    network, inputs = build(siamese(DENSE, "batch_norm", "relu"), PAIR, engine), pair()
    module = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.ReLU())
    module[0].load_state_dict(network.weights("left.0.dense"))
    network.load_weights("left.0.batch_norm", running_count=1)  # or the first batch would set the statistics
    with scoped_mode(network, Mode.TRAINING):
        network(inputs)["gap"].square().sum().backward()
    (module(inputs["a"]) - module(inputs["b"])).square().sum().backward()
    for ours, theirs in zip(network.parameters(), module.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)
    module.eval()
    assert_close(network(inputs)["gap"], module(inputs["a"]) - module(inputs["b"]), atol=1e-5, rtol=1e-4)


def test_weights_are_counted_and_stored_once_and_stay_shared_in_a_copy():
    network = copy.deepcopy(build(siamese(DENSE, repeat=2), PAIR)).double()
    assert network.graph.parameter_count == sum(each.numel() for each in network.parameters()) == 40
    assert list(network.snapshot()) == ["left.0.dense", "left.1.dense"]
    assert network.weights("right.1.dense")["weight"] is network.weights("left.1.dense")["weight"]


def test_a_use_may_come_first_be_shared_itself_or_name_a_layer_inside_a_block():
    layers = [
        {"type": "shared", "name": "early", "layer": "again", "from": "x"},
        {"type": "block", "from": "x", "layers": [DENSE, {"type": "shared", "layer": "dense"}]},
        {"type": "shared", "name": "again", "layer": "block.0.dense"},
        {"type": "shared", "layer": "block", "from": "early"},
    ]
    network, x = build(layers, {"x": (4,)}), torch.randn(2, 4)
    expected = x
    for _ in range(3):
        expected = F.linear(expected, **network.weights("block.0.dense"))
    assert_close(network({"x": x})["shared"], expected)
    assert network.graph.parameter_count == network.graph.pruned().parameter_count == 20


def test_a_use_follows_its_owner_in_being_frozen_and_in_its_learning_rate():
    graph = build(siamese(DENSE, "batch_norm", frozen=True, lr_scale=0.5), PAIR).graph
    assert (graph["right.0.batch_norm"].frozen, graph["right.0.dense"].lr_scale) == (True, 0.5)


def test_statistics_are_precomputed_over_all_uses():
    network, inputs = build(siamese("standardize", "batch_norm"), PAIR), pair(50)
    network.precompute([inputs])
    both = torch.cat(list(inputs.values()))
    assert_close(network.weights("left.0.standardize")["mean"], both.mean(0))
    sweep(network, [Batch(50, inputs)], ["right.0.batch_norm"])
    assert_close(network.weights("left.0.batch_norm")["running_var"], torch.full((4,), 100 / 99))


def test_precomputing_ends_when_a_layer_reads_its_own_result():
    network, x = (
        build(["standardize", {"type": "shared", "layer": "standardize"}], {"x": (4,)}),
        torch.randn(9, 4),
    )
    network.precompute([{"x": x}])
    assert_close(network.weights("standardize")["mean"], x.mean(0))


@pytest.mark.parametrize("blend", [0, 0.3])
def test_the_passes_keep_values_and_gradients(blend):
    convolution = {"type": "conv2d", "filters": 3}
    layers = siamese(convolution, {"type": "batch_norm", "blend": blend}, "relu", "pool2d", "global_pool")
    graph, cpu = build(layers, {"a": (2, 4, 4), "b": (2, 6, 5)}).graph, torch.device("cpu")
    assert all(
        each.agrees for each in [compare_whole(graph, cpu), *compare_layers(graph, torch.float32, cpu)]
    )


def test_the_members_of_an_ensemble_each_share_their_own_weights():
    member = [DENSE, DENSE | {"name": "step"}, {"type": "shared", "layer": "step"}, "head"]
    layers = parse_layers([{"type": "ensemble", "members": 3, "layers": member}])
    graph = wire(layers, {"x": Input(shape=[4])}, {"y": Target("number")})
    assert graph["ensemble.shared"].shares is graph["ensemble.step"]
    assert graph.parameter_count == 3 * (20 + 20 + 5)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ({"layer": "hiden"}, "did you mean `hidden`"),
        ({"layer": "a"}, "there is no layer `a`"),
        ({"layer": "shared"}, "is itself a part of"),
        ({"layer": "output"}, "cannot be shared"),
        ({"layer": "hidden", "from": "b"}, r"weights of `hidden`, made for \(4,\) from `a`, do not fit"),
        ({"layer": "hidden", "from": ["a", "a"]}, "takes 1 input, not 2"),
        ({"layer": "hidden", "frozen": True}, "set it on `hidden`"),
    ],
)
def test_a_wrong_use_is_explained(use, message):
    layers = [DENSE | {"name": "hidden", "from": "a"}, "output", {"type": "shared", **use}]
    with pytest.raises(InputError, match=message):
        build(layers, {"a": (4,), "b": (5,)})


def test_one_use_of_a_batch_norm_may_be_pooled_and_another_not():
    layers = [
        {"type": "batch_norm", "from": "a"},
        {"type": "shared", "layer": "batch_norm"},
        "pool2d",
    ]
    assert compare_whole(build(layers, {"a": (2, 4, 4)}).graph, torch.device("cpu")).agrees
