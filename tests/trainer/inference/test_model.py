import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn import metrics as sk

import stackfit as front_door
from trainer.dataset import sampler as samplers


def test_a_checkpoint_predicts_alone(fit, stackfit, put, sample):
    run = fit("network.layers.hidden.units=5")
    expected = front_door.load(run.folder).predict(sample())
    put("alone/model.ckpt", (run.folder / "best.ckpt").read_bytes())
    shutil.rmtree(run.folder)
    for name in ("run.yaml", "train.csv"):
        Path(name).unlink()
    assert front_door.load("alone/model.ckpt").predict(sample()).equals(expected)


def test_predict_gives_the_kind_of_frame_that_it_takes(fit, sample):
    model, frame = front_door.load(fit().folder), sample(3)
    from_pandas = model.predict(pd.DataFrame(frame.to_dict(as_series=False), index=[7, 5, 6]))
    assert from_pandas.index.tolist() == [7, 5, 6]
    assert from_pandas.to_dict("list") == model.predict(frame).to_dict(as_series=False)


@pytest.mark.parametrize("engine", ["reference", "torch"])
def test_a_checkpoint_runs_on_any_engine(fit, sample, engine):
    folder = fit("network.layers.tanh=batch_norm").folder
    usual, other = (
        front_door.load(folder, engine=name).predict(sample())["label_p_yes"] for name in (None, engine)
    )
    assert other.to_numpy() == pytest.approx(usual.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_scores_are_scikit_learns_at_any_batch_size(fit, put, sample, monkeypatch, batch_size):
    monkeypatch.setattr(samplers, "INFERENCE_ROWS", batch_size)
    put("train.csv", sample(targets=["label", "price"]))
    put("test.csv", test := sample(101, seed=1, targets=["label", "price"]))
    run = fit(
        "data.target=[label,price]", "data.test=test.csv", f"train.batch_size={batch_size}", "train.epochs=1"
    )
    predicted, scores = front_door.load(run.folder).predict(test), run.metrics["test"]
    rarer = sample()["label"].value_counts(sort=True)["label"][-1]
    assert scores["label"] == pytest.approx(
        {
            "loss": sk.log_loss(test["label"], predicted["label_p_yes"]),
            "accuracy": (test["label"] == predicted["label"]).mean(),
            "f1_macro": sk.f1_score(test["label"], predicted["label"], average="macro"),
            "auc": sk.roc_auc_score(test["label"], predicted["label_p_yes"]),
            "average_precision": sk.average_precision_score(
                test["label"] == rarer, predicted[f"label_p_{rarer}"]
            ),
            "balanced_accuracy": sk.balanced_accuracy_score(test["label"], predicted["label"]),
            "log_loss": sk.log_loss(test["label"], predicted["label_p_yes"]),
        }
    )
    assert scores["price"]["rmse"] == pytest.approx(
        sk.root_mean_squared_error(test["price"], predicted["price"])
    )


def test_absent_classes_keep_their_codes_and_a_new_one_counts_as_wrong(fit, stackfit, put, sample):
    put("train.csv", sample(targets=["grade"]).with_columns(region="grade"))
    folder = fit("data.target=grade", "optimizer.lr=0.1", "train.epochs=3").folder
    rows = pl.DataFrame(
        {"x": [5.0, 9.0, 9.0], "z": [0.0] * 3, "region": ["b", "c", "c"], "grade": ["b", "c", "d"]}
    )
    assert front_door.load(folder).evaluate(rows[:2])["grade"]["accuracy"] == 1
    outcome = stackfit("evaluate", folder, "--data", put("new.csv", rows), "--json")
    assert outcome.json["grade"]["accuracy"] == pytest.approx(2 / 3)
    assert "`d` (1)" in outcome.err


def test_labels_come_back_as_they_were_spelt(fit, put, sample):
    put("train.csv", sample().with_columns(pl.col("label").replace({"yes": "007", "no": "Nej då"})))
    predicted = front_door.load(fit().folder).predict(sample())
    assert predicted.columns == ["label", "label_p_007", "label_p_Nej då"]
    assert np.isin(predicted["label"].to_list(), ["007", "Nej då"]).all()


def test_a_damaged_or_foreign_checkpoint_is_refused_in_a_sentence(fit, stackfit, put):
    put("short.ckpt", (fit().folder / "best.ckpt").read_bytes()[:-100])
    torch.save({"format": "stackfit", "object": Fraction(1, 3)}, "foreign.ckpt")
    assert stackfit("evaluate", "short.ckpt", status=2).says("damaged")
    assert stackfit("evaluate", "foreign.ckpt", status=2).says("only plain data and tensors")
