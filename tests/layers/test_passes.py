"""Each pass, seen at work. That none changes a value is in `test_properties.py`."""

import pytest

from layers.declarations import parse_layers
from layers.kinds.boundary.spec import Input
from layers.passes.pipeline import optimized
from layers.preference import preference
from layers.wiring import wire

CONV = {"type": "conv2d", "filters": 2}
ROTATE, ROTATE_BACK = {"type": "permute", "order": [1, 2, 0]}, {"type": "permute", "order": [2, 0, 1]}
ROWS = {"type": "reshape", "shape": [6, 4]}


def graph(layers, shape=(2, 3, 4), engine="tuned"):
    return wire(parse_layers(layers), {"x": Input(shape=list(shape))}, prefer=preference(engine))


def kinds(layers, shape=(2, 3, 4), training=True):
    return [node.layer.type_name for node in optimized(graph(layers, shape), training=training)][1:]


def twice(layer):
    return [layer | {"name": "a"}, layer | {"name": "b", "from": "x"}, {"type": "concat", "from": ["a", "b"]}]


def tapped(name, layers):
    return [*layers, "output", {"type": "output", "from": name}]


@pytest.mark.parametrize(
    ("layers", "left"),
    [
        pytest.param(twice(ROTATE), ["permute", "concat"], id="equal permutes"),
        pytest.param(twice(ROWS), ["reshape", "concat"], id="equal reshapes"),
        pytest.param([ROTATE, ROTATE_BACK, "softmax"], ["softmax"], id="inverse permutes"),
        pytest.param([ROTATE, ROTATE], ["permute", "permute"], id="other permutes stay"),
        pytest.param([ROTATE, "relu", ROTATE_BACK], ["activation"], id="a permute moves up to its inverse"),
        pytest.param(
            [ROTATE, "softmax", ROTATE_BACK], ["permute", "softmax", "permute"], id="not past an axis"
        ),
        pytest.param(
            ["softmax", {"type": "add", "from": ["x", "softmax"]}, ROTATE],
            ["softmax", "permute", "permute", "add"],
            id="onto every input",
        ),
        pytest.param([ROWS, "flatten"], ["reshape"], id="reshapes merge"),
        pytest.param([ROWS, {"type": "reshape", "shape": [2, 3, 4]}, "relu"], ["activation"], id="or cancel"),
        pytest.param([CONV, {"type": "softmax", "from": "x"}], ["softmax"], id="dead branch"),
        pytest.param(["relu", "pool2d"], ["pool2d", "activation"], id="pooling before relu"),
        pytest.param(
            ["relu", {"type": "pool2d", "kind": "average"}], ["activation", "pool2d"], id="not averages"
        ),
    ],
)
def test_what_is_left(layers, left):
    assert kinds(layers) == left


def test_a_permute_of_unit_axes_becomes_a_reshape():
    assert kinds([ROTATE], shape=(1, 3, 4)) == ["reshape"]


@pytest.mark.parametrize(("layer", "shape"), [(CONV, (2, 3, 4)), ({"type": "dense", "units": 2}, (3,))])
def test_batch_norm_is_folded_for_inferring_alone(layer, shape):
    assert kinds([layer, "batch_norm"], shape, training=False) == [layer["type"]]
    assert kinds([layer, "batch_norm"], shape, training=True) == [layer["type"], "batch_norm"]


def test_batch_norm_is_not_folded_into_a_value_that_others_read():
    assert "batch_norm" in kinds(tapped("conv2d", [CONV, "batch_norm"]), training=False)


@pytest.mark.parametrize(
    ("layers", "in_place"),
    [
        ([CONV, "relu"], True),
        (["relu"], False),
        (["tanh", "relu"], False),
        (tapped("conv2d", [CONV, "relu"]), False),
    ],
)
def test_relu_overwrites_only_what_nothing_else_needs(layers, in_place):
    assert optimized(graph(layers), training=True)["relu"].in_place == in_place


def test_channels_last_lasts_until_a_layer_minds():
    rewritten = optimized(graph([CONV, "tanh", "softmax", "abs"]), training=True)
    assert [node.name for node in rewritten if node.channels_last] == ["conv2d", "tanh"]


@pytest.mark.parametrize("engine", ["reference", "torch", "cudnn"])
def test_other_engines_run_the_graph_as_written(engine):
    written = graph([ROTATE, ROTATE_BACK, CONV, "batch_norm", "relu", "pool2d"], engine=engine)
    assert optimized(written, training=False) == written
