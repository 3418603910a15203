"""The example task and input kind, each of which is one file, through every command."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from jsonschema import Draft7Validator
from sklearn.metrics import mean_poisson_deviance

EXAMPLES = Path(__file__).parents[3] / "examples"
DATA = {"poisson": EXAMPLES / "poisson/rentals.csv", "dna": EXAMPLES / "dna/sites.csv"}
UNKNOWN = {"poisson": "unknown loss `poisson`", "dna": "unknown input kind `dna`"}
CPU = "train.accelerator=cpu"

pytestmark = pytest.mark.usefixtures("forget_plugins")
each_example = pytest.mark.parametrize("name", DATA)


def run_file(name):
    return EXAMPLES / name / "run.yaml"


def plugin(name):
    return "--plugin", EXAMPLES / name / f"{name}.py"


@pytest.fixture
def use(stackfit, forget_plugins):
    """Train an example through `plugins:`. Each later command has only `--plugin`, as in a new process."""

    def train_and_use(name):
        stackfit("train", run_file(name), CPU, "train.epochs=8", "--out", "run")
        for command in (
            ["resume", "run", "train.epochs=16"],
            ["predict", "run", DATA[name], "--out", "predicted.csv"],
            ["export", "run", "--out", "model.onnx"],
            ["evaluate", "run", "--data", DATA[name], "--json"],
        ):
            forget_plugins()
            outcome = stackfit(*command, *plugin(name))
        assert pl.read_csv("run/history.csv").height > 8
        return outcome.json, pl.read_csv("predicted.csv"), onnxruntime.InferenceSession("model.onnx")

    return train_and_use


def test_the_task_learns_counts(use):
    scores, predicted, session = use("poisson")
    rows, rates = pl.read_csv(DATA["poisson"]), predicted["rentals"]
    deviance = mean_poisson_deviance(rows["rentals"], rates)
    assert scores["rentals"]["deviance"] == pytest.approx(deviance, rel=1e-4)
    assert deviance < 0.5 * mean_poisson_deviance(rows["rentals"], np.full(len(rows), rows["rentals"].mean()))
    assert "Distribution of the counts" in Path("run/report.html").read_text("utf-8")

    feed = {each.name: rows[each.name].to_list() for each in session.get_inputs()}
    assert session.run(["rentals.value"], feed)[0] == pytest.approx(rates.to_numpy(), rel=1e-4)


def test_the_input_kind_finds_the_motif(use):
    scores, predicted, session = use("dna")
    sequences, report = pl.read_csv(DATA["dna"])["sequence"], Path("run/report.html").read_text("utf-8")
    assert scores["site"]["accuracy"] > 0.85
    assert any(sequence in report for sequence in sequences)

    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])["site"]
    for sequence, answer in zip(sequences[:20], predicted["site"][:20], strict=True):
        one_hot = np.eye(4, dtype=np.float32)[["ACGT".index(base) for base in sequence]]
        feed = {"sequence": one_hot[None], "sequence.lengths": np.array([len(sequence)], np.int32)}
        assert labels[session.run(None, feed)[0].argmax()] == answer


@each_example
def test_a_checkpoint_asks_for_its_plugin_and_never_runs_it(stackfit, put, forget_plugins, name):
    stackfit("train", run_file(name), CPU, "train.epochs=1", "--out", "run")
    stored = torch.load("run/best.ckpt")
    stored["config"]["plugins"] = [str(put("named.py", "open('ran', 'w').close()").absolute())]
    torch.save(stored, "run/best.ckpt")
    forget_plugins()

    for command in (
        ["evaluate", "run"],
        ["predict", "run", DATA[name], "--out", "predicted.csv"],
        ["export", "run", "--out", "model.onnx"],
        ["resume", "run", "train.epochs=2"],
    ):
        assert stackfit(*command, status=2).says(f"(?s){UNKNOWN[name]}.*--plugin FILE")
    assert not Path("ran").exists()


def test_the_worker_of_a_sweep_has_both_plugins(stackfit, put, forget_plugins):
    sequences = pl.read_csv(DATA["dna"], n_rows=80).select("sequence")
    put("train.csv", sequences.with_columns(count=pl.col("sequence").str.count_matches("CG")))
    put(
        "run.yaml",
        f"plugins: [{plugin('dna')[1]}]\n"
        "data: {train: train.csv, target: count, types: {sequence: dna, count: number}}\n"
        "network: {layers: [{type: conv1d, filters: 4}, global_pool, {type: head, loss: poisson}]}\n"
        "train: {epochs: 1}\nsweep: {workers: 1}\n",
    )
    stackfit("train", "run.yaml", "-m", "optimizer.lr=0.01,0.02", CPU, *plugin("poisson"), "--out", "sweep")
    for trial in ("trial_0", "trial_1"):
        metrics = json.loads(Path("sweep", trial, "metrics.json").read_text())
        assert metrics["validation"]["count"]["deviance"] > 0

    shutil.rmtree("sweep/trial_1")
    forget_plugins()
    assert stackfit("resume", "sweep", *plugin("poisson"), status=2).says("(?s)`dna`.*--plugin FILE")


def test_the_schema_offers_the_loss_of_a_plugin(stackfit):
    run = {"network": {"layers": [{"type": "head", "loss": "poisson"}]}}
    assert not Draft7Validator(stackfit("schema").json).is_valid(run)
    assert Draft7Validator(stackfit("schema", *plugin("poisson")).json).is_valid(run)


@pytest.mark.parametrize(
    ("name", "row", "problem"),
    [("poisson", "9.5,0.0,workday,-1", "a count cannot be negative"), ("dna", "ACXT,free", "the letter 'X'")],
)
def test_check_names_the_line_of_a_bad_cell(stackfit, put, name, row, problem):
    put("bad.csv", f"{DATA[name].read_text()}{row}\n")
    assert stackfit("check", run_file(name), "data.train=bad.csv", status=2).says(f"bad.csv:502: .*{problem}")


def test_an_installed_package_supplies_its_input_kind(stackfit, put, monkeypatch):
    put("site/stackfit_plugin_installed.py", plugin("dna")[1].read_text())
    put("site/dna-1.dist-info/METADATA", "Name: dna\nVersion: 1\n")
    put("site/dna-1.dist-info/entry_points.txt", "[stackfit.layers]\ndna = stackfit_plugin_installed\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert stackfit("check", run_file("dna"), "plugins=[]").says("DNA, one-hot")


def test_a_sampler_is_preferred_to_rows_and_asked_for_later(stackfit, put, fit, forget_plugins):
    put(
        "sampler.py",
        "from trainer.dataset.row_sampler import RowSampler\n"
        "class Shuffled(RowSampler, name='shuffled'): ...\n",
    )
    run = fit("--plugin", "sampler.py")
    forget_plugins()
    assert stackfit("evaluate", run.folder, status=2).says("(?s)unknown sampler `shuffled`.*--plugin FILE")
