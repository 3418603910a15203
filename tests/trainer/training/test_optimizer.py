"""Parameter groups, the moving average, limits and kept epochs."""

import pytest
import torch

ONE_STEP = (
    "optimizer=sgd",
    "schedule=constant",
    "train.precision=64",
    "train.epochs=1",
    "train.batch_size=100",
)
WITH_NORM = "network.layers.tanh={type:batch_norm,name:norm}"


def moved(run, start):
    weights = run.weights()
    return {
        f"{layer}.{name}": weights[layer][name] - start[layer][name]
        for layer in start
        for name in start[layer]
    }


def test_lr_scale_multiplies_a_layers_step(fit):
    start = fit(*ONE_STEP, "optimizer.lr=0").weights()
    plain, scaled = (
        moved(fit(*ONE_STEP, f"network.layers.hidden.lr_scale={each}"), start) for each in (1, 0.25)
    )
    torch.testing.assert_close(scaled["hidden.weight"], plain["hidden.weight"] / 4)
    torch.testing.assert_close(scaled["head.weight"], plain["head.weight"])


@pytest.mark.parametrize(
    ("no_decay", "decayed"),
    [
        ("true", {"hidden.weight", "head.weight"}),
        ("[hidden,head.bias]", {"norm.weight", "head.weight"}),
        ("h*", {"norm.weight"}),
    ],
)
def test_no_decay_spares_the_named_weights(fit, no_decay, decayed):
    free = fit(*ONE_STEP, WITH_NORM).weights()
    changes = moved(
        fit(*ONE_STEP, WITH_NORM, "optimizer.weight_decay=1", f"optimizer.no_decay={no_decay}"), free
    )
    assert {name for name, change in changes.items() if change.abs().max() > 1e-12} == decayed


def test_no_decay_must_name_a_weight(stackfit, run_file):
    assert stackfit("check", run_file, "optimizer.no_decay=[bais]", status=2).says("did you mean `bias`")


def test_the_average_is_the_weighted_mean_of_the_steps(fit):
    settings = (*ONE_STEP, "train.epochs=3", "train.keep_epochs=true", "optimizer.lr=0.5")
    plain, averaged = fit(*settings), fit(*settings, "train.ema=0.5")
    steps = [plain.stored(f"epoch_{number}")["weights"]["hidden"]["weight"] for number in (1, 2, 3)]
    wanted = (steps[0] + 2 * steps[1] + 4 * steps[2]) / 7
    torch.testing.assert_close(averaged.stored("epoch_3")["weights"]["hidden"]["weight"], wanted)
    assert torch.equal(averaged.stored("last")["weights"]["hidden"]["weight"], steps[2])
    best = averaged.stored(f"epoch_{averaged.metrics['best_epoch']}")
    torch.testing.assert_close(averaged.stored("best")["weights"], best["weights"])


def test_only_the_latest_epochs_are_kept(fit, stackfit):
    run = fit("train.epochs=4", "train.keep_epochs=2")
    assert sorted(path.name for path in run.folder.glob("epoch_*")) == ["epoch_3.ckpt", "epoch_4.ckpt"]
    scores = stackfit("evaluate", run.folder / "epoch_3.ckpt", "--json").json
    assert scores["label"]["loss"] == pytest.approx(run.history["validation.label.loss"][2])


def test_max_steps_ends_a_run_within_an_epoch_and_can_be_raised(fit, stackfit):
    run = fit("train.batch_size=8", "train.epochs=null", "train.max_steps=12")
    assert run.history["step"].to_list() == [9, 12]
    assert run.history["lr"][-1] < 0.1 * run.history["lr"][0]
    assert stackfit("resume", run.folder).says("No epoch is left")
    stackfit("resume", run.folder, "train.max_steps=25", "train.epochs=9")
    assert run.history["step"].to_list() == [9, 12, 21, 25]


def test_max_time_ends_a_run_with_its_scores(stackfit, run_file):
    said = stackfit("train", run_file, "train.epochs=1000", "train.max_time=1e-6", "--out", "run")
    assert said.says("Stopped early: .*`train.max_time`")
    assert said.says("epoch 1 of 1")
