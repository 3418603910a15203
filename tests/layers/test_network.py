import copy

import pytest
import torch
from torch.testing import assert_close

from layers import InputError, Mode, build, scoped_mode

DENSE = {"type": "dense", "units": 2}
BOUND = [
    {"type": "input", "name": "a", "id": 0, "shape": 2},
    {"type": "input", "name": "b", "id": 7, "shape": 2},
    {"type": "add", "from": ["a", "b"]},
    {"type": "output", "name": "total", "id": 0},
    {"type": "output", "name": "second", "id": 1, "from": "b"},
]


def test_values_are_fed_and_fetched_by_name_or_id(engine):
    a, b = torch.randn(2, 3, 2)
    outputs = build(BOUND, engine=engine)({0: a, "b": b})
    assert_close([outputs[0], outputs["total"], outputs[1]], [a + b, a + b, b])
    with pytest.raises(KeyError, match="there is no output 7"):
        outputs[7]


@pytest.mark.parametrize(
    ("feed", "problem"),
    [
        ({0: torch.ones(3, 2)}, "`b` was not fed"),
        ({0: torch.ones(3, 2), 7: torch.ones(3, 5)}, r"`b` cannot be \(3, 5\)"),
        ({0: torch.ones(3, 2), 7: torch.ones(1, 2)}, r"batch sizes \[1, 3\]"),
    ],
)
def test_a_wrong_feed_is_named(feed, problem):
    with pytest.raises(InputError, match=problem):
        build(BOUND)(feed)


@pytest.mark.parametrize("lengths", [[1], [1, 4], [-1, 2], [1.5, 2]])
def test_lengths_must_fit_their_tensor(lengths):
    with pytest.raises(InputError, match="lengths of `x`"):
        build(["relu"], {"x": (None, 2)})({"x": torch.ones(2, 3, 2)}, {"x": lengths})


def test_lengths_under_a_wrong_name_are_not_ignored():
    with pytest.raises(InputError, match="`y` has lengths, but is no sequence"):
        build(["relu"], {"x": (None, 2)})({"x": torch.ones(2, 3, 2)}, {"y": [1, 2]})


def test_sequences_that_are_joined_step_by_step_need_the_same_lengths():
    layers = [
        {"type": "input", "name": "a", "shape": [None, 1]},
        {"type": "input", "name": "b", "shape": [None, 1], "aligned_with": "a"},
        {"type": "add", "from": ["a", "b"]},
    ]
    network, feed = build(layers), dict.fromkeys("ab", torch.ones(2, 2, 1))
    assert network(feed, {"a": [1, 2]})["add"].flatten().tolist() == [2, 0, 2, 2]
    with pytest.raises(InputError, match="`b` is aligned with `a`"):
        network(feed, {"a": [1, 2], "b": [2, 1]})


@pytest.mark.parametrize("code", [-1, 3])
def test_a_code_outside_its_column_is_refused(code):
    network = build([{"type": "input", "name": "x", "shape": 2, "levels": [3, 5]}, "embedding"])
    with pytest.raises(InputError, match="`x` holds a code that is out of range"):
        network({"x": [[code, 0]]})


def test_an_empty_batch_is_refused():
    with pytest.raises(InputError, match="no samples"):
        build(["relu"], {"x": (None, 2)})({"x": torch.ones(0, 3, 2)})


@pytest.mark.parametrize("engine", ["torch", "tuned"])
def test_the_parts_of_a_split_are_views(engine):
    x = torch.zeros(2, 4, 3, 3)
    part = build([{"type": "split", "sizes": [1, 3]}], {"x": (4, 3, 3)}, engine)({"x": x})["split"]
    x[:, 1:] = 5
    assert part.shape == (2, 3, 3, 3)
    assert (part == 5).all()


def test_weights_are_live(engine):
    network, x = build([DENSE, "batch_norm"], {"x": (3,)}, engine), {"x": torch.ones(1, 3)}
    network(x)
    with torch.no_grad():
        network.weights("dense")["weight"].fill_(1)
    network.load_weights("dense", bias=[0, 1])
    assert_close(network(x)["batch_norm"], torch.tensor([[3.0, 4.0]]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("tensors", "problem"),
    [
        ({"weight": torch.ones(3, 2)}, "cannot be"),
        ({"wieght": 1}, "did you mean"),
        ({"flat": [1]}, "give it 8"),
    ],
)
def test_nothing_is_loaded_unless_all_fits(tensors, problem):
    network = build([DENSE], {"x": (3,)})
    before = network.snapshot()
    with pytest.raises(InputError, match=problem):
        network.load_weights("dense", bias=[1, 2], **tensors)
    assert_close(network.snapshot(), before)


def test_a_snapshot_runs_on_any_engine(engine):
    layers, x = (
        [{"type": "conv2d", "filters": 2}, "batch_norm", "relu", "pool2d"],
        {"x": torch.randn(3, 1, 4, 4)},
    )
    source, other = build(layers, {"x": (1, 4, 4)}), build(layers, {"x": (1, 4, 4)}, engine)
    with scoped_mode(source, Mode.TRAINING):
        source(x)
    other.restore(source.snapshot())
    assert_close(other(x)["pool2d"], source(x)["pool2d"])


def test_a_copy_runs_on_its_own_weights():
    network, x = build([DENSE], {"x": (3,)}), {"x": torch.ones(1, 3)}
    before, twin = network(x)["dense"], copy.deepcopy(network)
    twin.load_weights("dense", flat=torch.zeros(8))
    assert_close([network(x)["dense"], twin(x)["dense"]], [before, torch.zeros(1, 2)])


def test_a_network_follows_a_change_of_precision(engine):
    network = build([DENSE, "batch_norm"], {"x": (3,)}, engine).double()
    assert network({"x": torch.ones(1, 3)})["batch_norm"].dtype == torch.float64
