"""With a rate of zero the weights stay put, so both logged losses can be worked out from predictions."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import stackfit as front_door

STILL = ("optimizer.lr=0", "train.epochs=1", "train.batch_size=100", "data.validation=train.csv")


def logged_losses(run, target):
    return [run.history["train_loss"][0], run.metrics["validation"][target]["loss"]]


@pytest.mark.filterwarnings("error::UserWarning:pydantic")
@pytest.mark.parametrize(
    ("loss", "weights", "smoothing"),
    [
        ("cross_entropy", None, 0),
        ("{label_smoothing:0.2}", None, 0.2),
        ("{class_weights:{yes:3}}", [1, 3], 0),
        ("{class_weights:balanced,label_smoothing:0.1}", "balanced", 0.1),
    ],
)
def test_class_losses_are_torchs(fit, sample, loss, weights, smoothing):
    run = fit(*STILL, f"network.layers.head.loss={loss}", "network.layers.head.calibrate=false")
    logits = torch.tensor(
        front_door.load(run.folder).predict(sample())["label_p_no", "label_p_yes"].to_numpy()
    ).log()
    truth = torch.tensor((sample()["label"] == "yes").to_list()).long()
    weights = 1 / truth.bincount() if weights == "balanced" else torch.tensor(weights or [1, 1])
    expected = F.cross_entropy(logits, truth, weights.double(), label_smoothing=smoothing).item()
    assert logged_losses(run, "label") == pytest.approx([expected] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("mse", np.square),
        ("mae", np.abs),
        ("{type:huber,delta:0.5}", lambda e: np.where(abs(e) < 0.5, e**2 / 2, 0.5 * (abs(e) - 0.25))),
    ],
)
def test_number_losses_count_in_deviations_of_the_target(fit, put, sample, loss, formula):
    put("train.csv", frame := sample(targets=["price"]))
    run = fit(*STILL, "data.target=price", f"network.layers.head.loss={loss}")
    errors = (front_door.load(run.folder).predict(frame)["price"] - frame["price"]) / frame["price"].std(
        ddof=0
    )
    assert logged_losses(run, "price") == pytest.approx([formula(errors.to_numpy()).mean()] * 2, rel=1e-5)


def test_several_targets_add_their_losses_by_weight(fit, put, sample):
    put("train.csv", sample(targets=["label", "price"]))
    layers = "network.layers=[{type:head,target:price,weight:3},{type:head,from:features}]"
    run = fit(*STILL, "data.target=[label,price]", layers)
    scores = run.metrics["validation"]
    assert run.history["train_loss"][0] == pytest.approx(
        scores["label"]["loss"] + 3 * scores["price"]["loss"], rel=1e-5
    )


def test_one_head_learns_classes_and_a_number_together(fit, put, sample):
    put("train.csv", sample(200, targets=["label", "price"]))
    scores = fit("data.target=[label,price]", "optimizer.lr=0.05", "train.epochs=3").metrics["validation"]
    assert scores["label"]["accuracy"] > 0.8
    assert scores["price"]["r2"] > 0.8
