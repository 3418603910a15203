"""Thresholds, and what `evaluate`, `predict`, a sweep and `runs` add for deciding."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_curve

import stackfit as api
from trainer.storage import folders

HEAD = "network.layers.head"


def buyers(rows, seed):
    """About 8% buy. The first row has no target, so rows and samples differ."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows).round(4)
    label = np.where(random.random(rows) < 1 / (1 + np.exp(3.2 - 1.5 * x)), "buys", "no").tolist()
    columns = {"x": x, "region": random.choice(["north", "south"], rows), "label": [None, *label[1:]]}
    return pl.DataFrame(columns)


@pytest.fixture
def rare(put, run_file, fit):
    put("train.csv", buyers(1500, 0))
    put("held.csv", buyers(800, 1).with_columns(zip=pl.format("0{}", pl.int_range(pl.len()))))
    return lambda *more: fit("data.validation=held.csv", "train.batch_size=128", "optimizer.lr=0.05", *more)


@pytest.fixture
def predicted(stackfit):
    def predict(*arguments):
        Path("out.csv").unlink(missing_ok=True)
        stackfit("predict", *arguments, "--out", "out.csv")
        return pl.read_csv("out.csv", schema_overrides={"zip": pl.String})

    return predict


def test_a_rare_class_leads_with_average_precision_and_shows_thresholds(rare):
    run = rare()
    assert list(run.metrics["validation"]["label"])[:2] == ["loss", "average_precision"]
    assert f"{HEAD}.threshold=f1" in run.printed
    page = (run.folder / "report.html").read_text()
    assert all(part in page for part in ("Precision and recall", "would catch of buys", "error-bar"))


def test_a_sweep_ranks_a_rare_class_by_average_precision(rare, stackfit, trials_in_process):
    swept = stackfit("train", "run.yaml", "-m", "train.seed=0,1", "train.epochs=1", "--out", "sweep")
    assert swept.says("by validation average_precision")


def test_a_chosen_threshold_is_the_best_and_every_command_uses_it(rare, stackfit, predicted):
    run, held = rare(f"{HEAD}.threshold=f1"), pl.read_csv("held.csv")
    threshold = float(run.weights("best")["head.output"]["threshold"])
    found = predicted(run.folder, "held.csv")
    assert (found["label"] == "buys").to_list() == (found["label_p_buys"] >= threshold).to_list()
    truth, chances = held["label"][1:] == "buys", found["label_p_buys"][1:]
    precision, recall, _ = precision_recall_curve(truth, chances)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert f1_score(truth, found["label"][1:] == "buys") == pytest.approx(best)
    scores = stackfit("evaluate", run.folder, "--json").json["label"]
    assert scores["accuracy"] == pytest.approx(accuracy_score(held["label"][1:], found["label"][1:]))
    stackfit("export", run.folder, "--out", "model.onnx")
    feed = {"x": held["x"].to_numpy().astype(np.float32), "region": held["region"].to_numpy()}
    assert (
        onnxruntime.InferenceSession("model.onnx").run(["label.label"], feed)[0].tolist()
        == found["label"].to_list()
    )
    strict = predicted(run.folder, "held.csv", "--threshold", 0.3)
    assert (strict["label"] == "buys").to_list() == (found["label_p_buys"] >= 0.3).to_list()


def test_class_weights_shift_the_answers_but_not_the_probabilities(rare, predicted, stackfit):
    run = rare(f"{HEAD}.loss.class_weights=balanced", "train.epochs=5")
    found, share = predicted(run.folder, "held.csv"), (pl.read_csv("held.csv")["label"] == "buys").mean()
    assert found["label_p_buys"].mean() == pytest.approx(share, abs=0.025)
    assert (found["label"] == "buys").mean() > 2 * share
    stackfit("export", run.folder, "--out", "model.onnx")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([f"{HEAD}.threshold=1.5"], "give a probability from 0 to 1"),
        ([f"{HEAD}.positive=yess"], "did you mean `yes`"),
        (["data.target=x", f"{HEAD}.threshold=0.2"], "`threshold` does not suit `x`"),
        (["seed=1"], "did you mean `train.seed`"),
        (["train.class_weights=balanced"], f"did you mean `{HEAD}.loss.class_weights`"),
        (["train.lr=0.1"], "did you mean `optimizer.lr`"),
    ],
)
def test_mistaken_settings_are_told_their_remedy(stackfit, run_file, overrides, message):
    assert stackfit("check", run_file, *overrides, status=2).says(message)


def test_groups_and_written_predictions_agree_with_the_file(rare, stackfit):
    run, held = rare(), pl.read_csv("held.csv").with_row_index("row", 1)
    groups = stackfit("evaluate", run.folder, "--by", "region", "--predictions", "scored.csv", "--json").json[
        "groups"
    ]
    scored = pl.read_csv("scored.csv").join(held, "row")
    assert scored["row"].to_list() == list(range(2, 801))
    assert scored["label_actual"].to_list() == scored["label_right"].to_list()
    for (region,), own in scored.group_by("region"):
        assert groups[region]["rows"] == len(own)
        assert groups[region]["metrics"]["label"]["accuracy"] == pytest.approx(
            (own["label"] == own["label_actual"]).mean()
        )
    assert stackfit("evaluate", run.folder, "--by", "regoin", status=2).says("did you mean `region`")
    assert stackfit("evaluate", run.folder, "--predictions", "held.csv", status=2).says("one of the inputs")


def test_predict_keeps_columns_adds_a_layer_and_averages(rare, predicted, stackfit):
    first, second = rare().folder, rare("train.seed=1").folder
    found = predicted(first, "held.csv", "--keep", "zip,label", "--layer", "hidden")
    assert found.columns == ["zip", "label_", "label", "label_p_buys", "label_p_no", "hidden"]
    assert found["zip"][:2].to_list() == ["00", "01"]
    features = found["hidden"].str.split(" ").cast(pl.List(pl.Float32)).to_list()
    np.testing.assert_allclose(features, api.load(first).embed("held.csv", "hidden"), atol=1e-6)
    mean = (found["label_p_buys"] + predicted(second, "held.csv")["label_p_buys"]) / 2
    np.testing.assert_allclose(predicted(first, second, "held.csv")["label_p_buys"], mean)

    one, other = stackfit("evaluate", first, second, "--json").json
    assert other["differences"]["label"].keys() == one["metrics"]["label"].keys()
    difference = other["differences"]["label"]["auc"]
    assert difference["value"] == pytest.approx(
        other["metrics"]["label"]["auc"] - one["metrics"]["label"]["auc"]
    )


def test_models_of_other_targets_are_not_averaged(fit, stackfit):
    models = fit().folder, fit("data.target=x").folder
    assert stackfit("predict", *models, "train.csv", "--out", "out.csv", status=2).says(
        "not predict the same"
    )


def test_each_row_is_predicted_by_the_fold_that_held_it_out(stackfit, run_file, trials_in_process, predicted):
    stackfit("train", "-m", run_file, "sweep.folds=2", "optimizer.lr=0,0.05", "--out", "runs/sweep")
    found = pl.read_csv("runs/sweep/out_of_fold.csv")
    assert found["row"].to_list() == list(range(1, 81))
    assert found["label_actual"].to_list() == pl.read_csv("train.csv")["label"].to_list()
    for (fold,), own in found.group_by("fold"):
        by_fold = predicted(f"runs/sweep/trial_1/fold_{fold}", "train.csv")["label_p_yes"]
        np.testing.assert_allclose(own["label_p_yes"], by_fold[own["row"] - 1], atol=1e-6)
    (listed,) = stackfit("runs", "--json").json
    assert (listed["kind"], listed["state"], listed["settings"]) == (
        "sweep",
        "finished",
        {"optimizer.lr": "0.05"},
    )


def test_runs_lists_states_scores_and_differing_settings(fit, stackfit):
    first, second, third = fit(), fit("network.layers.hidden.units=3"), fit()
    (second.folder / "metrics.json").unlink()
    (third.folder / "config.yaml").write_text("{")
    with folders.working_in(second.folder):
        listed = {run["path"]: run for run in stackfit("runs", ".", "--json").json}
    assert {path: run["state"] for path, run in listed.items()} == {
        "run3": "damaged",
        "run2": "running",
        "run1": "finished",
    }
    assert list(listed) == ["run3", "run2", "run1"]
    assert listed["run1"]["score"] == first.metrics["validation"]["label"]["accuracy"]
    assert listed["run2"]["settings"] == {"network.layers.hidden.units": 3}
    assert stackfit("runs", ".").says("run2 .* stopped")


def test_init_folds_long_runs_of_like_columns(put, stackfit):
    wide = {f"x{index}": np.random.default_rng(index).normal(size=30) for index in range(40)}
    put("wide.csv", pl.DataFrame(wide | {"y": ["a", "b"] * 15}))
    text = put("wide.yaml", stackfit("init", "wide.csv", "--target", "y").out).read_text()
    assert "and 37 more of type number, up to x39" in text
    assert len(json.loads(stackfit("check", "wide.yaml", "--json").out)["fields"]) == 41
