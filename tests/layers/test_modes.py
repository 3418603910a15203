import pytest
import torch

from layers import Mode, build, scoped_mode

ONES = {"x": torch.ones(4, 50)}


@pytest.fixture
def network(engine):
    return build([{"type": "dropout", "rate": 0.5}], {"x": (50,)}, engine)


def is_dropping(network):
    return set(network(ONES)["dropout"].unique().tolist()) == {0, 2}


def test_scopes_nest(network):
    seen = [network.environment.mode]
    with scoped_mode(network, Mode.TRAINING):
        with scoped_mode(network, Mode.PRECOMPUTING):
            seen.append(network.environment.mode)
        seen.append(network.environment.mode)
    assert [*seen, network.environment.mode] == ["inferring", "precomputing", "training", "inferring"]


def test_the_earlier_mode_returns_after_an_exception(network):
    with pytest.raises(KeyboardInterrupt), scoped_mode(network, Mode.TRAINING):
        raise KeyboardInterrupt
    assert network.environment.mode is Mode.INFERRING


@pytest.mark.parametrize("mode", Mode)
def test_dropout_reads_the_mode_and_not_torch_s_flag(network, mode):
    network.train(mode is not Mode.TRAINING)
    with scoped_mode(network, mode):
        assert is_dropping(network) == (mode is Mode.TRAINING)


@pytest.mark.parametrize("enabled", [False, True])
def test_a_scope_leaves_grad_mode_alone(network, enabled):
    for mode in Mode:
        with torch.set_grad_enabled(enabled), scoped_mode(network, mode):
            assert torch.is_grad_enabled() == enabled


def test_each_network_has_its_own_mode(network):
    other = build(["dropout"], {"x": (50,)})
    with scoped_mode(network, Mode.TRAINING):
        assert not is_dropping(other)


def test_backward_after_the_scope_gives_the_training_gradient(engine):
    network, x = build(["batch_norm"], {"x": (3,)}, engine), torch.randn(5, 3, requires_grad=True)
    with scoped_mode(network, Mode.TRAINING):
        y = network({"x": x})["batch_norm"]
    y.sum().backward()
    torch.testing.assert_close(x.grad, torch.zeros(5, 3))  # a whitened batch always sums to zero
