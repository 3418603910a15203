import math

import pytest
import torch
from torch.testing import assert_close

from layers import InputError, Mode, build


class Batches:
    """Counts the sweeps over it."""

    def __init__(self, x):
        self.x = x
        self.sweeps = 0

    def __iter__(self):
        self.sweeps += 1
        yield from ({"x": part} for part in self.x.split(7))


def assert_standard(y):
    assert_close(torch.var_mean(y, 0, correction=0), (torch.ones(y.shape[1]), torch.zeros(y.shape[1])))


def test_a_dependent_layer_gets_a_later_sweep(engine):
    network = build(["standardize", "square", "dropout", "standardize"], {"x": (2,)}, engine)
    batches = Batches(5 + 3 * torch.randn(30, 2))
    network.precompute(batches)
    assert_standard(network({"x": batches.x})["standardize_2"])
    assert (batches.sweeps, network.environment.mode) == (2, Mode.INFERRING)


def test_independent_layers_share_a_sweep():
    layers = ["standardize", {"type": "fake_quantize", "from": "x"}]
    network, batches = build(layers, {"x": (2,)}), Batches(torch.randn(30, 2))
    network.precompute(batches)
    assert batches.sweeps == 1
    assert_close(tuple(network.weights("fake_quantize").values()), tuple(batches.x.aminmax()))


def test_a_generator_serves_for_several_sweeps():
    network, x = build(["standardize", "square", "standardize"], {"x": (2,)}), torch.randn(30, 2)
    network.precompute(iter(Batches(x)))
    assert_standard(network({"x": x})["standardize_2"])


def test_a_second_pass_starts_afresh():
    network, x = build(["standardize"], {"x": (2,)}), torch.randn(30, 2)
    network.precompute(Batches(100 + x))
    network.precompute(Batches(x))
    assert_standard(network({"x": x})["standardize"])


def test_constant_and_missing_values_contribute_nothing(engine):
    network = build(["standardize"], {"x": (2,)}, engine)
    network.precompute([{"x": torch.tensor([[0.1, 1], [0.1, math.nan], [0.1, 3]])}])
    assert network({"x": torch.tensor([[9, math.nan], [0.1, 4]])})["standardize"].tolist() == [[0, 0], [0, 2]]


def test_running_statistics_are_left_alone(engine):
    network = build(["batch_norm", "standardize"], {"x": (2,)}, engine)
    network.precompute(Batches(torch.randn(30, 2)))
    assert network.weights("batch_norm")["running_count"] == 0


def test_bins_hold_equal_shares_of_the_data(engine):
    network, x = (
        build([{"type": "piecewise_linear", "bins": 4}], {"x": (1,)}, engine),
        torch.randn(200, 1).exp(),
    )
    network.precompute(Batches(x))
    filled = (network({"x": x})["piecewise_linear"] > 0.999).float().mean(0)
    assert_close(filled, torch.tensor([0.75, 0.5, 0.25, 0]), atol=0.02, rtol=0)


def test_no_data_is_a_mistake():
    with pytest.raises(InputError, match="no data"):
        build(["standardize"], {"x": (2,)}).precompute([])
