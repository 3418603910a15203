import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import stackfit as front_door
from layers import Mode
from layers.runtime.plan import Plan
from trainer.dataset.sampler import cut


def the_layer_with(name, weights):
    (found,) = (tensors for tensors in weights.values() if name in tensors)
    return {key: tensor.numpy() for key, tensor in found.items()}


def test_statistics_come_from_the_training_rows(fit, job, put, sample):
    put("train.csv", frame := sample(targets=["price"]))
    rows = frame[job("data.target=price").dataset.splits["train"].rows]
    weights, numbers = fit("data.target=price", "data.scaling=standard").weights(), rows["x", "z"].to_numpy()
    inputs, target = the_layer_with("inv_std", weights), the_layer_with("deviation", weights)
    assert inputs["mean"] == pytest.approx(numbers.mean(0), abs=1e-6)
    assert inputs["inv_std"] == pytest.approx(1 / numbers.std(0), rel=1e-5)
    assert [target["mean"].item(), target["deviation"].item()] == pytest.approx(
        [rows["price"].mean(), rows["price"].std(ddof=0)]
    )


def test_the_bias_of_a_head_starts_at_the_log_priors(fit, job, sample):
    share = (sample()["label"].gather(job().dataset.splits["train"].rows) == "yes").mean()
    assert fit("optimizer.lr=0").weights()["head"]["bias"].numpy() == pytest.approx(
        np.log([1 - share, share])
    )


def test_training_and_validation_each_run_in_their_mode(fit, monkeypatch):
    seen, run = [], Plan.run_with_steps

    def noting(plan, *arguments, **options):
        if "head" in plan.graph:
            seen.append((plan.environment.mode, torch.is_grad_enabled()))
        return run(plan, *arguments, **options)

    monkeypatch.setattr(Plan, "run_with_steps", noting)
    fit("train.batch_size=36")
    steps = [each for each in seen if each[0] is not Mode.PRECOMPUTING]
    assert steps[:6] == [(Mode.TRAINING, True), (Mode.TRAINING, True), (Mode.INFERRING, False)] * 2


def test_a_loaded_model_infers_without_dropout(fit, sample):
    model = front_door.load(fit("network.layers.tanh={type:dropout,rate:0.5}").folder)
    assert model.network.environment.mode is Mode.INFERRING
    assert model.predict(sample()).equals(model.predict(sample()))


@given(st.integers(2, 200), st.integers(2, 50))
def test_batches_hold_each_row_once_and_no_row_alone(rows, size):
    batches = cut(np.arange(rows), size)
    assert np.concatenate(batches).tolist() == list(range(rows))
    assert all(2 <= len(batch) <= size + 1 for batch in batches)


def test_one_row_past_a_full_batch_trains_with_batch_norm(fit, stackfit, put, sample):
    put("train.csv", sample(33))
    run = fit("data.validation=train.csv", "train.batch_size=32", "network.layers.tanh=batch_norm")
    assert np.isfinite(run.history["train_loss"].to_numpy()).all()
    assert stackfit("evaluate", run.folder).says("33 rows")


def test_batch_norm_refuses_batches_of_one_up_front(stackfit, run_file):
    norm = "network.layers.tanh={type:batch_norm,name:steady}"
    assert stackfit("check", run_file, norm, "train.batch_size=1", status=2).says("batch_size=1: steady")
