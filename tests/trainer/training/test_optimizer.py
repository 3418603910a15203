import pytest
import torch
from torch import nn

from trainer.config.run import RunConfig
from trainer.training.optimizer import FlatOptimizer

STOCK = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
}
CASES = [
    *({"type": name} for name in STOCK),
    *({"type": name, "weight_decay": 0.3} for name in STOCK),
    {"type": "sgd", "momentum": 0.0},
    {"type": "sgd", "nesterov": True},
    {"type": "adam", "betas": [0.5, 0.7], "eps": 0.01},
    {"type": "rmsprop", "momentum": 0.8, "alpha": 0.5, "eps": 0.01},
]


def first_weights():
    values = torch.linspace(-1, 1, 8, dtype=torch.float64)
    return {
        "weight": nn.Parameter(values[:6].reshape(2, 3).clone()),
        "bias": nn.Parameter(values[6:].clone()),
    }


def loss_of(weights):
    return (weights["weight"].sin().sum(1) * weights["bias"] - 1).square().sum()


def descend(optimizer, weights, steps):
    for step in steps:
        optimizer.add_gradient(loss_of(weights), first=True)
        optimizer.step(0.1 / step, step)


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_steps_are_those_of_torch_optim(settings):
    config, ours, theirs = (
        RunConfig.parse({"optimizer": settings}).optimizer,
        first_weights(),
        first_weights(),
    )
    descend(FlatOptimizer(ours, config), ours, range(1, 7))
    options = config.to_dict()
    stock = STOCK[options.pop("type")](theirs.values(), **options)
    for step in range(1, 7):
        stock.param_groups[0]["lr"] = 0.1 / step
        stock.zero_grad()
        loss_of(theirs).backward()
        stock.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", STOCK)
def test_a_stored_state_continues_exactly(name):
    config, whole, broken = (
        RunConfig.parse({"optimizer": {"type": name}}).optimizer,
        first_weights(),
        first_weights(),
    )
    descend(FlatOptimizer(whole, config), whole, range(1, 5))
    descend(before := FlatOptimizer(broken, config), broken, range(1, 3))
    after = FlatOptimizer(broken, config)
    after.load_state(before.state())
    descend(after, broken, range(3, 5))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)
