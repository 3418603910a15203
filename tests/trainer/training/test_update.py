import pytest
import torch

PLAIN = ("optimizer=sgd", "optimizer.momentum=0", "schedule=constant", "train.precision=64")
ONE_STEP = (*PLAIN, "train.epochs=1", "train.batch_size=100")


def learnt(run):
    return torch.cat(
        [run.weights()[layer][name].flatten() for layer in ("hidden", "head") for name in ("weight", "bias")]
    )


def test_clipping_shortens_a_long_gradient_and_leaves_a_short_one(fit):
    start = learnt(fit(*ONE_STEP, "optimizer.lr=0"))
    free, clipped, loose = (
        learnt(fit(*ONE_STEP, "optimizer.lr=1", f"train.clip_norm={norm}")) - start
        for norm in ("null", 0.01, 1000)
    )
    torch.testing.assert_close(clipped, 0.01 * free / free.norm())
    assert torch.equal(loose, free)


@pytest.mark.parametrize(
    "extra",
    ["train.clip_norm=null", "train.clip_norm=0.05", "network.layers.head.loss.class_weights=balanced"],
)
def test_accumulated_minibatches_take_the_steps_of_one_large_batch(fit, extra):
    whole = fit(*PLAIN, extra, "train.batch_size=30")
    parts = fit(*PLAIN, extra, "train.batch_size=10", "train.accumulate=3")
    torch.testing.assert_close(learnt(parts), learnt(whole))
    assert parts.history["step"].to_list() == [3, 6]


@pytest.mark.parametrize(
    "settings",
    [
        ["network.layers.tanh=dropout", "train.ema=0.9"],
        ["network.layers.tanh=batch_norm", "train.accumulate=3", "train.clip_norm=0.1", "train.batch_size=7"],
        ["optimizer=sgd", "optimizer.weight_decay=0.1", "optimizer.no_decay=true", "schedule=plateau"],
        ["optimizer=adam", "network.layers.hidden.lr_scale=0.1", "train.max_steps=7"],
    ],
)
def test_taking_an_epoch_in_one_lightning_step_changes_no_bit(fit, settings):
    fast, stepwise = fit(*settings), fit(*settings, "callbacks.idle._target_=pytorch_lightning.Callback")
    for name in ("last", "best"):
        torch.testing.assert_close(
            stepwise.stored(name)["weights"], fast.stored(name)["weights"], rtol=0, atol=0
        )
    assert stepwise.history["lr", "step"].equals(fast.history["lr", "step"])
    assert stepwise.history["train_loss"].to_list() == pytest.approx(fast.history["train_loss"].to_list())


def test_the_seed_decides_the_weights(fit):
    first = learnt(fit())
    assert torch.equal(learnt(fit()), first)
    assert not torch.equal(learnt(fit("train.seed=1")), first)


@pytest.mark.parametrize("engine", ["reference", "tuned"])
def test_engines_train_to_the_same_weights(fit, engine):
    layers = "network.layers.tanh=batch_norm"
    torch.testing.assert_close(
        learnt(fit(*PLAIN, layers, f"engine={engine}")), learnt(fit(*PLAIN, layers, "engine=torch"))
    )


def test_a_frozen_layer_keeps_its_first_weights(fit):
    start, frozen = fit("optimizer.lr=0").weights(), fit("network.layers.hidden.frozen=true").weights()
    assert torch.equal(frozen["hidden"]["weight"], start["hidden"]["weight"])
    assert not torch.equal(frozen["head"]["weight"], start["head"]["weight"])


def test_the_schedule_sets_the_rate_of_each_epoch(fit):
    run = fit("optimizer.lr=0.1", "schedule=step", "schedule.every=1", "schedule.gamma=0.5", "train.epochs=3")
    assert run.history["lr"].to_list() == pytest.approx([0.1, 0.05, 0.025])


def test_bfloat16_arithmetic_keeps_float32_weights_near_the_exact_ones(fit):
    torch.testing.assert_close(learnt(fit("train.precision=bf16")), learnt(fit()), atol=0.02, rtol=0)
