import math

import pytest
import torch
from torch.testing import assert_close

from layers import Mode, build, scoped_mode
from layers.kinds.batch_norm.engines import ENGINES
from layers.kinds.batch_norm.interface import Running
from layers.runtime.feeding import pack_batch
from layers.runtime.precompute import sweep

EPSILON = 1e-3
PIXELS = (0, 2, 3)


def per_channel(vector):
    return vector[:, None, None]


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"])
@pytest.mark.parametrize(("average", "blend"), [(1, 0), (0.3, 0), (0.3, 0.4), (0.3, 1), (0, 1)])
def test_each_engine_follows_the_formulas(name, layout, average, blend):
    x, dy = (torch.randn(4, 3, 2, 5, dtype=torch.float64).contiguous(memory_format=layout) for _ in range(2))
    scale, bias, old_mean, old_variance = torch.rand(4, 3, dtype=torch.float64) + 0.5
    running = Running(old_mean.clone(), old_variance.clone(), average, blend, EPSILON)

    y, saved = ENGINES[name].forward(x, scale, bias, running)
    gradients = ENGINES[name].backward(dy, x, scale, running, saved)

    assert_close(running.mean, old_mean.lerp(x.mean(PIXELS), average))
    assert_close(running.variance, old_variance.lerp(x.var(PIXELS), average))
    mean = x.mean(PIXELS).lerp(running.mean, blend)
    inv_std = (
        (x.var(PIXELS, correction=0) + EPSILON).rsqrt().lerp((running.variance + EPSILON).rsqrt(), blend)
    )
    assert_close(saved, None if blend == 1 else (mean, inv_std))
    whitened = (x - per_channel(mean)) * per_channel(inv_std)
    assert_close(y, per_channel(scale) * whitened + per_channel(bias))
    dscale, dbias = (dy * whitened).sum(PIXELS), dy.sum(PIXELS)
    through_batch = (whitened * per_channel(dscale) + per_channel(dbias)) / x[:, 0].numel()
    assert_close(
        gradients, (per_channel(scale * inv_std) * (dy - (1 - blend) * through_batch), dscale, dbias)
    )


def trained(network, x, lengths=None):
    with scoped_mode(network, Mode.TRAINING):
        return network({"x": x}, lengths)["batch_norm"]


def test_the_first_batch_sets_the_running_statistics(engine):
    network, x = build(["batch_norm"], {"x": (3,)}, engine), 5 + 2 * torch.randn(6, 3)
    trained(network, x)
    stored = network.weights("batch_norm")
    assert_close((stored["running_mean"], stored["running_var"]), (x.mean(0), x.var(0)))
    assert stored["running_count"] == 6


def test_padding_stays_out_of_the_statistics(engine):
    network = build(["batch_norm"], {"x": (None, 1)}, engine)
    trained(network, torch.tensor([[1, 2, 3], [10, math.nan, math.nan]])[..., None], {"x": [3, 1]})
    assert network.weights("batch_norm")["running_mean"] == 4


@pytest.mark.parametrize(("options", "rows"), [({"frozen": True}, 4), ({}, 1)], ids=["frozen", "one value"])
def test_training_can_fall_back_on_the_running_statistics(engine, options, rows):
    network = build([{"type": "batch_norm", **options}], {"x": (3,)}, engine)
    network.load_weights("batch_norm", running_mean=[1, 2, 3], running_var=[4, 4, 4], running_count=9)
    before, x = network.snapshot(), torch.randn(rows, 3, requires_grad=True)
    y = trained(network, x)
    y.sum().backward()
    assert_close(y, network({"x": x})["batch_norm"])
    assert_close(x.grad, torch.full_like(x, 0.5))
    assert_close(network.snapshot(), before)


@pytest.mark.parametrize("options", [{}, {"blend": 0.5}, {"blend": 1}], ids=str)
def test_a_later_batch_does_not_change_an_earlier_gradient(engine, options):
    def gradient(later_batches):
        torch.manual_seed(0)
        network = build([{"type": "batch_norm", **options}], {"x": (3,)}, engine)
        trained(network, torch.randn(4, 3))
        x = torch.randn(4, 3, requires_grad=True)
        y = trained(network, x)
        for _ in range(later_batches):
            trained(network, 9 * torch.randn(4, 3))
        return torch.autograd.grad((y**3).sum(), x)

    assert_close(gradient(later_batches=1), gradient(later_batches=0))


def test_exact_statistics_are_found_layer_by_layer(engine):
    network = build(["batch_norm", "relu", "batch_norm"], {"x": (2, 3, 3)}, engine)
    x = torch.randn(9, 2, 3, 3) + torch.arange(9.0).view(-1, 1, 1, 1)
    batches = [pack_batch(network.graph, {"x": part}, None, network.device) for part in x.split(4)]
    sweep(network, batches, ["batch_norm", "batch_norm_2"])
    y = network({"x": x})["batch_norm_2"]
    assert_close(network.weights("batch_norm")["running_var"], x.var(PIXELS))
    assert_close((y.mean(PIXELS), y.var(PIXELS)), (torch.zeros(2), torch.ones(2)), atol=1e-4, rtol=0)
