import pytest
import torch
from torch.testing import assert_close

from layers import InputError, Mode, build, scoped_mode
from layers.declarations import parse_layers
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.preference import preference
from layers.runtime.heads import find_trained_outputs
from layers.runtime.loss_batch import LossBatch
from layers.runtime.network import Network
from layers.wiring import wire

DENSE = {"type": "dense", "units": 3}
MEMBERS = 3
MEMBER = [
    {"type": "dense", "name": "first", "units": 4},
    "batch_norm",
    "tanh",
    {"type": "concat", "from": ["tanh", "input"]},
    "layer_norm",
    {"type": "block", "residual": True, "layers": [{"type": "dense", "units": 6, "groups": 2}]},
    "head",
]
TARGETS = {
    "classes": (Target("classes", ("a", "b", "c")), [0, 2, 1, 1, 0]),
    "number": (Target("number"), [0.5, -1, 2, 0, 1]),
}


def affine(network, name, x):
    return torch.nn.functional.linear(x, **network.weights(name))


def test_each_repeat_has_its_own_weights_and_only_the_first_has_the_shortcut(engine):
    block = {"type": "block", "name": "b", "layers": [DENSE, "tanh"], "repeat": 2, "shortcut": [DENSE]}
    network, x = build([block], {"x": (5,)}, engine), torch.randn(2, 5)
    y = affine(network, "b.0.shortcut.dense", x) + affine(network, "b.0.dense", x).tanh()
    assert_close(network({"x": x})["b"], y + affine(network, "b.1.dense", y).tanh())


def test_input_means_the_input_of_the_innermost_repeat():
    inner = {"type": "block", "repeat": 2, "layers": ["square", {"type": "add", "from": ["square", "input"]}]}
    network = build([{"type": "block", "layers": [{"type": "linear", "b": 1}, inner]}], {"x": (1,)})
    assert network({"x": torch.ones(1, 1)})["block"] == 42


def test_a_residual_that_changes_shape_asks_for_a_shortcut():
    with pytest.raises(InputError, match="match them with `shortcut`"):
        build([{"type": "block", "layers": [DENSE], "residual": True}], {"x": (5,)})


def test_freezing_a_block_covers_its_weights_and_statistics(engine):
    network = build([{"type": "block", "frozen": True, "layers": [DENSE, "batch_norm"]}], {"x": (5,)}, engine)
    before = network.snapshot()
    with scoped_mode(network, Mode.TRAINING):
        assert not network({"x": torch.randn(4, 5)})["block"].requires_grad
    assert_close(network.snapshot(), before)


def ensemble(members, target, engine="auto", layers=MEMBER):
    declared = parse_layers([{"type": "ensemble", "members": members, "layers": layers}])
    return Network(wire(declared, {"x": Input(shape=[2])}, {"y": target}, preference(engine)), torch.float64)


def separate_members(joint, target):
    members = [ensemble(1, target, "torch") for _ in range(MEMBERS)]
    for index, member in enumerate(members):
        for name, tensors in joint.snapshot().items():
            learnt = [key for key in tensors if key in ("weight", "bias")]
            member.load_weights(name, **{key: tensors[key].chunk(MEMBERS)[index] for key in learnt})
    return members


def trained_once(network, x, y):
    with scoped_mode(network, Mode.TRAINING):
        output = find_trained_outputs(network)["y"]
        total = output.loss_sum(LossBatch(output.entries(network({"x": x})[output.name]), y))
    loss = total / (output.loss_weight(y, None) * output.layer.members)
    loss.backward()
    return loss


def prediction(network, x):
    return find_trained_outputs(network)["y"].objective.predict(network({"x": x})["ensemble.head"])


@pytest.mark.parametrize(("target", "values"), TARGETS.values(), ids=TARGETS)
def test_an_ensemble_is_the_average_of_separate_members(engine, target, values):
    joint, x, y = ensemble(MEMBERS, target, engine), torch.randn(5, 2), torch.tensor(values)
    members = separate_members(joint, target)

    assert_close(trained_once(joint, x, y), sum(trained_once(each, x, y) for each in members) / MEMBERS)
    for whole, *parts in zip(joint.parameters(), *(each.parameters() for each in members), strict=True):
        assert_close(whole.grad, torch.cat([part.grad for part in parts]) / MEMBERS)
    assert_close(prediction(joint, x), sum(prediction(each, x) for each in members) / MEMBERS)


def test_members_start_from_different_weights():
    first, second = ensemble(2, Target("number")).weights("ensemble.first")["weight"].chunk(2)
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("layers", "message"),
    [([DENSE], "must end in a head"), (["l2_norm", "head"], "cannot run for each member")],
)
def test_an_ensemble_refuses_what_would_mix_its_members(layers, message):
    with pytest.raises(InputError, match=message):
        ensemble(2, Target("number"), layers=layers)


def test_the_learning_rate_scales_of_nested_layers_multiply():
    member = [DENSE | {"lr_scale": 3}, {"type": "head", "lr_scale": 0}]
    layers = [
        {"type": "block", "lr_scale": 0.5, "layers": [DENSE | {"lr_scale": 0.5}], "shortcut": [DENSE]},
        DENSE,
        {"type": "ensemble", "lr_scale": 2, "layers": member},
    ]
    graph = wire(parse_layers(layers), {"x": Input(shape=[5])}, {"y": Target("number")})
    assert {node.name: node.lr_scale for node in graph if node.parameter_count} == {
        "block.0.dense": 0.25,
        "block.0.shortcut.dense": 0.5,
        "dense": 1,
        "ensemble.dense": 6,
        "ensemble.head": 0,
    }
