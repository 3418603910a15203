import numpy as np
import pytest
import torch

from layers import Mode, reference, scoped_mode
from trainer.config.composition import compose
from trainer.dataset.sampler import sampler_for
from trainer.inference.hardware import make_network
from trainer.inference.predictor import make_batch
from trainer.job.preparation import prepare
from trainer.training.datamodule import TrainingBatch
from trainer.training.loss import StepLoss
from trainer.training.optimizers import OptimizerFactory

RUN_FILE = """\
data: digits
network:
  layers:
    - {type: dense, name: first, units: 6, from: numbers}
    - {type: dense, name: grouped, units: 4, groups: 2}
    - {type: batch_norm, name: norm}
    - head
optimizer: {type: sgd, momentum: 0}
train: {precision: 64, batch_size: 16, accelerator: cpu}
"""
GROUPS = {"first": 1, "grouped": 2, "head": 1}
LR = 0.1


def by_group(x, groups):
    return x.unflatten(1, (groups, -1)).transpose(0, 1)


def joined(x):
    return x.transpose(0, 1).flatten(1)


def step_by_hand(weights, x, labels):
    """One SGD step on `weights`, in place, without autograd. Gives the loss."""

    def dense(name, x):
        groups = GROUPS[name]
        rows, w = by_group(x, groups), weights[name]["weight"].unflatten(0, (groups, -1)).mT
        b = weights[name]["bias"].view(groups, -1)

        def descend(d):
            dx = reference.fully_connected_backward(by_group(d, groups), w)
            reference.fully_connected_weight_update(LR, rows, by_group(d, groups), w, b)
            return joined(dx)

        return joined(reference.fully_connected(rows, w, b)), descend

    gamma, beta = weights["norm"]["weight"], weights["norm"]["bias"]
    x, descend_first = dense("first", x)
    x, descend_grouped = dense("grouped", x)
    mean, inv_std = reference.batch_norm_estimates(x, 1e-5)
    x, whitened = reference.batch_normalise(x, gamma, beta, mean, inv_std)
    logits, descend_head = dense("head", x)

    one_hot = torch.eye(logits.shape[1])[labels]
    d = descend_head((logits.softmax(1) - one_hot) / len(labels))
    dx = reference.batch_norm_gradients(whitened, d, inv_std, gamma)
    reference.batch_norm_param_update(whitened, d, LR, gamma, beta)
    descend_first(descend_grouped(dx))
    return float(-(logits.log_softmax(1) * one_hot).sum(1).mean())


def learnt(snapshot):
    return {name: [snapshot[name]["weight"], snapshot[name]["bias"]] for name in (*GROUPS, "norm")}


def test_the_seven_functions_take_the_same_steps_as_the_trainer(tmp_path, engine):
    (tmp_path / "run.yaml").write_text(RUN_FILE)
    job = prepare(
        compose(tmp_path / "run.yaml", [f"engine={engine}", "data=digits", "data.scaling=standard"])
    )
    network, split = make_network(job.graph, job.config.train), job.dataset.splits["train"]
    network.precompute([make_batch(sampler_for(split).take(split.rows), network.device)])
    step_loss, weights = StepLoss(network, job.config, job.dataset.encoding), network.snapshot()
    optimizer = OptimizerFactory(job.config.optimizer.clone(lr=LR))(network)
    scaling = weights["numbers.standardized"]

    for step, rows in enumerate(np.split(split.rows[:64], 4)):
        batch = make_batch(sampler_for(split).take(rows), network.device)
        x = (batch.inputs["numbers"] - scaling["mean"]) * scaling["inv_std"]
        with scoped_mode(network, Mode.TRAINING):
            (loss,) = step_loss.parts(TrainingBatch(step, [batch], batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert step_by_hand(weights, x, batch.targets["digit"]) == pytest.approx(loss.item(), rel=1e-10)
        torch.testing.assert_close(learnt(weights), learnt(network.snapshot()), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("unbiased", [False, True])
def test_estimates_survive_a_large_offset(unbiased):
    spread = torch.randn(5, 2, dtype=torch.float64)
    mean, inv_std = reference.batch_norm_estimates(1e8 + spread, 1e-3, unbiased)
    torch.testing.assert_close(mean - 1e8, spread.mean(0))
    torch.testing.assert_close(inv_std, (spread.var(0, unbiased) + 1e-3).rsqrt())


def test_a_batch_of_one_counts_as_standard():
    mean, inv_std = reference.batch_norm_estimates(torch.tensor([[7.0]]), epsilon=3)
    assert (mean.item(), inv_std.item()) == (0, 0.5)
