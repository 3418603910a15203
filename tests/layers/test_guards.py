import pytest
import torch

from layers import InputError, Layer, Mode, Param, build, scoped_mode
from layers.runtime.engines import engine

pytestmark = pytest.mark.usefixtures("forget_plugins")


def network_with(kernel, shape=(3,)):
    class Own(Layer, kind="own"):
        def output_shape(self, x):
            return x

        def params(self, x):
            return {"calls": Param((), role="tracked")}

    engine(Own, "torch")(kernel)
    return build([{"type": "dense", "units": 3}, {"type": "own", "name": "mine"}, "relu"], {"x": shape})


def train_on(network, x):
    with scoped_mode(network, Mode.TRAINING):
        return network({"x": x})["relu"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x[:, :1], r"mine \(own\) gave the shape \(4, 1\).* means \(4, 3\)"),
        (lambda x: x.mean(0, keepdim=True), r"gave the shape \(1, 3\)"),
        (lambda x: x[None], r"gave the shape \(1, 4, 3\)"),
        (lambda x: (x, x), "gave a tuple"),
    ],
)
def test_an_output_that_is_not_the_declared_shape_is_named(wrong, message):
    with pytest.raises(InputError, match=message):
        network_with(lambda call, x, calls: wrong(x))({"x": torch.randn(4, 3)})


def test_a_shape_that_is_wrong_only_for_a_later_batch_is_named():
    network = network_with(lambda call, x, calls: x.squeeze())
    network({"x": torch.randn(4, 3)})
    with pytest.raises(InputError, match=r"gave the shape \(3,\)"):
        network({"x": torch.randn(1, 3)})


def new_module(call):
    return torch.nn.Linear(3, 3)


def random_matrix(call):
    return torch.randn(3, 3)


MODULE = torch.nn.Linear(3, 3)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda call, x, calls: MODULE(x),
        lambda call, x, calls: call.once(new_module)(x),
        lambda call, x, calls: new_module(call)(x),
        lambda call, x, calls: x @ call.once(random_matrix),
    ],
    ids=["global module", "kept module", "new module", "kept random matrix"],
)
def test_weights_that_a_checkpoint_would_not_hold_are_refused(kernel):
    with pytest.raises(InputError, match=r"mine \(own\) uses weights that the network does not own"):
        train_on(network_with(kernel), torch.randn(4, 3))


@pytest.mark.parametrize("shape", [(3,), (None, 3)])
def test_the_trial_leaves_no_trace_and_is_not_repeated(shape):
    modes = []

    def noisy(call, x, calls):
        modes.append(call.environment.mode)
        calls.add_(1)
        return x + torch.randn_like(x)

    network, x = network_with(noisy, shape), torch.randn(4, *(size or 2 for size in shape))
    results = []
    for _ in range(2):
        torch.manual_seed(5)
        modes.clear()
        results.append((train_on(network, x), torch.rand(1)))
    torch.testing.assert_close(*results)
    assert (modes, network.weights("mine")["calls"]) == ([Mode.TRAINING], 2)
