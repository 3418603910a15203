"""Each task goes through every command. A new one fails the first test until it has a row in `CASES`."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch

import stackfit as front_door
from layers.kinds.boundary.spec import scored_layers
from layers.tasks.base import TASKS


class Case(NamedTuple):
    task: str
    columns: list
    data: dict
    predicted: list
    metrics: list
    block: str
    head: dict = {}


CLASS_METRICS = ["accuracy", "f1_macro", "auc", "average_precision", "balanced_accuracy", "log_loss"]
LABEL_METRICS = ["f1_micro", "f1_macro", "average_precision", "accuracy"]
NUMBER_METRICS = ["rmse", "mae", "r2"]
FLAGS = ["has_a", "has_b", "has_c"]


def with_probabilities(target, labels):
    return [target, *(f"{target}_p_{label}" for label in labels)]


CASES = {
    "classes": Case(
        "classes",
        ["grade"],
        {"target": "grade"},
        with_probabilities("grade", ["low", "mid", "top"]),
        CLASS_METRICS,
        "Confusion matrix",
    ),
    "weighted": Case(
        "number", ["price", "w"], {"target": "price", "weight": "w"}, ["price"], NUMBER_METRICS, "Residuals"
    ),
    "log": Case(
        "number", ["price"], {"target": "price"}, ["price"], NUMBER_METRICS, "Residuals", {"transform": "log"}
    ),
    "tweedie": Case(
        "tweedie", ["price"], {"target": "price"}, ["price"], NUMBER_METRICS, "Residuals", {"loss": "tweedie"}
    ),
    "quantiles": Case(
        "quantiles",
        ["price"],
        {"target": "price"},
        ["price", "price_q10", "price_q50", "price_q90"],
        ["pinball", "coverage", *NUMBER_METRICS],
        "Intervals",
        {"loss": "quantile", "transform": "log"},
    ),
    "vector": Case("vector", ["point"], {"target": "point"}, ["point"], NUMBER_METRICS, "By position"),
    "joined labels": Case(
        "labels",
        ["joined"],
        {"target": "joined"},
        with_probabilities("joined", [*FLAGS, "none"]),
        LABEL_METRICS,
        "By label",
    ),
    "listed labels": Case(
        "labels",
        ["listed"],
        {"target": "listed"},
        with_probabilities("listed", [*FLAGS, "none"]),
        LABEL_METRICS,
        "By label",
    ),
    "combined labels": Case(
        "labels",
        FLAGS,
        {"target": "y", "combine": {"y": "has_*"}},
        with_probabilities("y", FLAGS),
        LABEL_METRICS,
        "By label",
    ),
    "reconstruction": Case(
        "reconstruction",
        [],
        {"reconstruct": True},
        ["reconstruction_error"],
        NUMBER_METRICS,
        "Reconstruction errors",
    ),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def test_every_task_has_a_case():
    """Masks, forecasts and text need other data, so they go through the commands in files of their own."""
    assert {
        "mask",
        "forecast",
        "forecast_quantiles",
        "forecast_tweedie",
        "next_token",
        "sequence",
        "ctc",
        *(case.task for case in CASES.values()),
    } == {name for name, task in TASKS.items() if TASKS.is_built_in(task)}


def weights(folder):
    return torch.load(Path(folder, "best.ckpt"), weights_only=True)["weights"]


@every_case
def test_a_task_trains_resumes_evaluates_predicts_reports_and_exports(
    case, stackfit, describe, stored, rows, signal_at
):
    run_file = describe(case.columns, case.head, **case.data)
    stackfit("train", run_file, "--out", "whole")
    model = front_door.load("whole")
    ((target, layer),) = scored_layers(model.network.graph).items()
    scores, baseline = (
        stored("whole")["validation"][target],
        stored("whole")["baseline"]["validation"][target],
    )
    assert (layer.task.name, list(scores)) == (case.task, ["loss", *case.metrics])
    assert scores["loss"] < 0.6 * baseline["loss"]

    signal_at(17)
    stackfit("train", run_file, "--out", "broken", status=143)
    stackfit("resume", "broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)

    assert stackfit("evaluate", "whole", "--json").json[target] == pytest.approx(scores)
    compared = stackfit("evaluate", "whole", "broken", "--json", "--report", "both.html").json
    assert list(compared[1]["intervals"][target]) == list(scores)
    assert f"<h3>{case.block}</h3>" in Path("whole/report.html").read_text()

    new = rows(30, seed=1).select("a", "b", "c")
    new.write_csv("new.csv")
    for suffix in ("csv", "csv", "parquet"):  # the second replaces the first
        stackfit("predict", "whole", "new.csv", "--out", f"answers.{suffix}")
    answers = pl.read_parquet("answers.parquet")
    assert answers.columns == pl.read_csv("answers.csv").columns == case.predicted
    assert len(answers) == 30

    stackfit("export", "whole", "--out", "small.onnx", "--int8")
    stackfit("export", "whole", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    names = [each.name.rpartition(".")[2] for each in session.get_outputs()]
    exported = dict(
        zip(names, session.run(None, {name: np.float32(new[name]) for name in "abc"}), strict=True)
    )
    first = answers.to_series().to_list()
    if "chosen" in exported:
        labels = np.array(json.loads(session.get_modelmeta().custom_metadata_map["labels"])[target])
        assert [labels[row].tolist() for row in exported["chosen"]] == first
    elif "label" in exported:
        assert exported["label"].tolist() == first
    else:
        np.testing.assert_allclose(exported.get("error", exported["value"]), first, rtol=1e-3, atol=1e-5)


@every_case
def test_the_default_network_and_init_suit_a_task(case, stackfit, describe):
    describe(case.columns, **case.data)
    settings = [f"data.{key}={json.dumps(value)}" for key, value in case.data.items()]
    settings += [f"network.layers.head.{key}={value}" for key, value in case.head.items()]
    Path("own.yaml").write_text(stackfit("init", "run.jsonl", *settings).out)
    stackfit("train", "own.yaml", "train.epochs=1", "--out", "run")
    stackfit("export", "run", "--out", "model.onnx")
    stackfit("draw", "run", "--out", "model.dot")
    stackfit("verify", "own.yaml")
    stackfit("train", "own.yaml", "train.epochs=1", "train.init_from=run", "--out", "tuned")
    assert front_door.load("tuned").predict("run.jsonl").columns == case.predicted


@pytest.fixture
def all_tasks(describe):
    """A target of each task, with row weights."""
    run_file = describe(
        ["grade", "price", "point", "joined", "w"],
        target=["grade", "price", "point", "joined"],
        weight="w",
        reconstruct=True,
    )
    layers = "[{type:dense,units:8},tanh,{type:head,target:price,loss:quantile},head]"
    return [run_file, f"network.layers={layers}", "train.epochs=2", "train.precision=64"]


def test_many_targets_share_a_short_line_and_one_table(stackfit, all_tasks):
    lines = stackfit("train", *all_tasks, "--out", "run").out.splitlines()
    assert max(len(line) for line in lines if line.startswith("epoch")) < 120
    page = Path("run/report.html").read_text()
    assert page.index("<h2>All targets</h2>") < page.index("<h2>Results for grade</h2>")


def test_two_processes_and_accumulation_train_all_tasks_as_one_batch_does(stackfit, all_tasks):
    stackfit("train", *all_tasks, "train.batch_size=32", "--out", "one")
    stackfit("train", *all_tasks, "train.accumulate=2", "train.devices=2", "--out", "two")
    torch.testing.assert_close(weights("two"), weights("one"))


def test_mixup_of_all_tasks_resumes_exactly_in_two_processes(stackfit, all_tasks, signal_at):
    settings = [*all_tasks, "data.augment.mixup=0.4", "train.accumulate=2", "train.devices=2"]
    stackfit("train", *settings, "--out", "whole")
    signal_at(3)
    stackfit("train", *settings, "--out", "broken", status=143)
    stackfit("resume", "broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)


def test_a_sweep_with_folds_takes_all_tasks(stackfit, all_tasks):
    sweep = [
        "-m",
        "optimizer.lr=0,0.05",
        "sweep.folds=2",
        "sweep.workers=1",
        "sweep.objective=joined.f1_micro",
    ]
    stackfit("train", *all_tasks, *sweep, "--out", "sweep")
    assert pl.read_csv("sweep/trials.csv")["optimizer.lr"].to_list() == [0.05, 0]
    assert "reconstruction_error" in front_door.load("sweep").predict("run.jsonl").columns
