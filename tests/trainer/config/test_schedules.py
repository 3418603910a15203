import pytest
import torch
from torch.optim import lr_scheduler

from trainer.config.optimization import (
    ConstantSchedule,
    CosineSchedule,
    OneCycleSchedule,
    PlateauSchedule,
    Position,
    StepSchedule,
)


def factors(schedule, steps_per_epoch=10, epochs=10):
    return [
        schedule.factor(Position(step, steps_per_epoch, steps_per_epoch * epochs, []))
        for step in range(steps_per_epoch * epochs)
    ]


def stock_factors(kind, arguments, **options):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler, found = kind(optimizer, **options), []
    for argument in arguments:
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*argument)
    return found


def test_constant_keeps_the_rate():
    assert set(factors(ConstantSchedule())) == {1}


def test_cosine_rises_linearly_then_anneals_as_torch_does():
    annealed = stock_factors(lr_scheduler.CosineAnnealingLR, [()] * 96, T_max=96)
    assert factors(CosineSchedule(warmup=0.04)) == pytest.approx([0.25, 0.5, 0.75, 1, *annealed])


def test_one_cycle_follows_torchs_to_within_a_step():
    stock = stock_factors(lr_scheduler.OneCycleLR, [()] * 1000, max_lr=1, total_steps=1000)
    assert factors(OneCycleSchedule(), epochs=100) == pytest.approx(stock, abs=0.005)


def test_step_cuts_every_few_epochs():
    assert factors(StepSchedule(every=2, gamma=0.5), 2, 5) == [1] * 4 + [0.5] * 4 + [0.25] * 2


def test_plateau_cuts_when_torch_does():
    losses = [5, 4, 4, 6, 3, 7, 7, 7, 7, 7, 2, 2]
    improved = [loss < min(losses[:index], default=9) for index, loss in enumerate(losses)]
    stock = stock_factors(lr_scheduler.ReduceLROnPlateau, zip(losses), factor=0.5, patience=1)
    assert [PlateauSchedule(patience=1).factor(Position(n, 1, 12, improved[:n])) for n in range(12)] == stock


@pytest.mark.parametrize(
    "schedule",
    [CosineSchedule(), CosineSchedule(warmup=1.0), OneCycleSchedule(), OneCycleSchedule(warmup=0.0)],
    ids=repr,
)
@pytest.mark.parametrize("steps", [1, 2, 3])
def test_every_step_of_a_very_short_run_learns(schedule, steps):
    assert all(0 < factor <= 1 for factor in factors(schedule, steps, 1))
