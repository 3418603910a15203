"""Outputs destroy nothing, and neither a broken stream nor a lack of room ends in a traceback."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trainer.cli.main import main
from trainer.streams import escape_line

RUN_FILE = """\
data: {train: train.csv, target: label, ignore: [price]}
network:
  layers: [{type: dense, name: hidden, units: 4}, batch_norm, relu, head]
train: {epochs: 2, batch_size: 16, accelerator: cpu}
"""
PRICE = ("data.target=price", "data.ignore=[label]")
COMMANDS = {
    "evaluate": ("evaluate run --report", ".html"),
    "predict": ("predict run new.csv --out", ".csv"),
    "export": ("export run --out", ".onnx"),
    "draw": ("draw run --out", ".dot"),
    "precompute": ("precompute run --data new.csv --out", ".ckpt"),
}


def table(rows=80, seed=0):
    x, z = np.random.default_rng(seed).normal(0, 1, (2, rows)).round(4)
    label, price = np.where(x + z > 0, "yes", "no"), (1000 + 50 * x - 30 * z).round(2)
    return pl.DataFrame(
        {"id": [f"r{row}" for row in range(rows)], "x": x, "z": z, "label": label, "price": price}
    )


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("trained")):
        table().write_csv("train.csv")
        Path("run.yaml").write_text(RUN_FILE)
        assert main(["train", "run.yaml", "--out", "run"]) == 0
        assert main(["train", "run.yaml", *PRICE, "--out", "other"]) == 0
        return Path.cwd()


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    """A folder with two runs: `run` predicts a class, and `other` a number."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    table(20, seed=1).drop("label", "price").write_csv("new.csv")
    table(20, seed=1).write_csv("holdout.csv")


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_replaces_data_a_checkpoint_or_a_file_of_a_run(stackfit, command):
    words, suffix = COMMANDS[command]
    shutil.copy("other/best.ckpt", "copy.ckpt")
    Path(f"mine{suffix}").write_text("<!doctype html>\ndigraph network {}\n")
    Path(f"link{suffix}").symlink_to("other/report.html")
    Path("alias").symlink_to("other")
    os.link("holdout.csv", f"hard{suffix}")
    Path("other/last.ckpt").unlink()
    before = files()
    for out in (
        *(
            "holdout.csv",
            "new.csv",
            "run.yaml",
            "copy.ckpt",
            f"mine{suffix}",
            f"link{suffix}",
            f"hard{suffix}",
        ),
        *("run/history.csv", "run/best.ckpt", "other/best.ckpt", "other/last.ckpt", "alias/report.html"),
    ):
        stackfit(*words.split(), out, status=2)
    assert files() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_output_for_any_model(stackfit, command):
    words, suffix = COMMANDS[command]
    out = Path(f"run/mine{suffix}")
    out.touch()
    contents = []
    for model in ("run", "other", "other", "run"):
        stackfit(*words.replace("run", model).split(), out)
        contents.append(out.read_bytes())
    assert contents[0] != contents[1]
    assert len(contents[0]) == len(contents[3])


@pytest.mark.parametrize(
    "words",
    [
        "export run --int8 --out m.onnx",
        "evaluate run other --data holdout.csv --report report.html",
        "precompute run --data new.csv --out best.ckpt",
        *(
            f"predict {run} new.csv --out p.{end}"
            for run in ("run", "other")
            for end in ("tsv", "parquet", "jsonl")
        ),
        pytest.param(
            "draw run --out g.svg", marks=pytest.mark.skipif(not shutil.which("dot"), reason="no Graphviz")
        ),
    ],
)
def test_every_form_of_output_can_be_written_again(stackfit, words):
    shutil.copy("run.yaml", "config.yaml")  # which does not make this a run's folder
    stackfit(*words.split())
    out = Path(words.split()[-1])
    os.utime(out, (0, 0))
    stackfit(*words.split())
    assert out.stat().st_mtime > 0


@pytest.mark.parametrize(("model", "target"), [("run", "label"), ("other", "price")])
def test_true_values_are_not_taken_for_predictions(stackfit, model, target):
    stackfit("predict", model, "new.csv", "--out", "answers.csv")
    table().select("id", target).write_csv("truth.csv")
    table().select(target).write_parquet("truth.parquet")
    table().with_columns(pl.col("x", "price") / 7).select("x", "price").write_ndjson("exact.jsonl")
    pl.read_csv("answers.csv").with_columns(reviewed=True).write_csv("annotated.csv")
    before = files()
    for out in ("truth.csv", "truth.parquet", "exact.jsonl", "annotated.csv"):
        assert stackfit("predict", model, "new.csv", "--out", out, status=2).says("--overwrite")
    assert files() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_was_edited_is_replaced_only_when_asked(stackfit, command):
    words, suffix = COMMANDS[command]
    out = Path(f"mine{suffix}")
    stackfit(*words.split(), out)
    written = out.read_bytes()
    out.write_bytes(written + b"\n")
    assert stackfit(*words.split(), out, status=2).says("not an unchanged output.*\n.*--overwrite")
    assert out.read_bytes() == written + b"\n"
    stackfit(*words.split(), out, "--overwrite")
    assert len(out.read_bytes()) == len(written)


def test_files_that_only_look_like_outputs_are_kept(stackfit):
    pl.DataFrame({"price": np.random.default_rng(0).normal(size=9)}).write_csv("truth.csv")
    pl.DataFrame({"cost": [1, 2], "cost_actual": [2, 2]}).write_csv("budget.csv")
    before = files()
    stackfit("predict", "other", "new.csv", "--out", "truth.csv", status=2)
    stackfit("evaluate", "other", "--predictions", "budget.csv", status=2)
    for out in ("new.csv", "train.csv", "other/history.csv"):
        stackfit("predict", "other", "new.csv", "--out", out, "--overwrite", status=2)
    assert files() == before


@pytest.mark.parametrize("name", ["study.db", "history.csv", "trial_0/best.ckpt"])
@pytest.mark.parametrize("sweep", [[], ["-m", "train.seed=1,2"]])
def test_training_leaves_a_folder_with_files_that_it_would_write(stackfit, name, sweep):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    before = files()
    assert stackfit("train", "run.yaml", *sweep, "--out", "out", status=2).says("already holds")
    assert files() == before


def test_no_output_joins_a_table_that_is_in_parts(stackfit):
    Path("parts").mkdir()
    table().write_parquet("parts/0.parquet")
    for words in (
        "predict run parts --out parts/answers.parquet",
        "predict run parts/*.parquet --out parts/answers.parquet",
        "evaluate run --data parts --report parts/page.html",
        "train run.yaml data.train=parts --out parts/run",
    ):
        assert stackfit(*words.split(), status=2).says("a part of the table")
    stackfit("predict", "run", "parts/*.parquet", "--out", "parts/answers.csv")


def command_line(*arguments):
    return [sys.executable, "-P", "-c", "from trainer.cli.main import run; run()", *arguments]


@contextmanager
def broken(how):
    """A descriptor to which nothing can be written."""
    if how == "full" and not Path("/dev/full").exists():
        pytest.skip("there is no /dev/full")
    if how == "full":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    yield descriptor
    os.close(descriptor)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "sweep", "run"), [("unread", [], "out"), ("full", ["-m", "train.seed=1"], "out/trial_0")]
)
def test_a_broken_stream_does_not_cost_a_run(how, sweep, run):
    Path("chatty.py").write_text("print('loaded', flush=True)")
    with broken(how) as stream:
        words = command_line("train", "run.yaml", "--plugin", "chatty.py", *sweep, "--out", "out")
        assert subprocess.run(words, stdout=stream, stderr=stream).returncode == 0
    assert Path("out/best.ckpt").is_file()
    assert Path(run, "train.log").read_text().count("\nepoch ") == 2


@pytest.mark.slow
def test_a_command_started_without_streams_writes_its_file():
    words = ["sh", "-c", 'exec "$@" >&- 2>&-', "sh", *command_line("draw", "run", "--out", "g.dot")]
    assert subprocess.run(words).returncode == 0
    assert Path("g.dot").read_text().startswith("digraph")


@pytest.mark.parametrize(
    ("words", "how", "status", "said"),
    [
        ("schema", "unread", 141, ""),
        (
            "init train.csv --target label",
            "full",
            1,
            "cannot write to standard output: No space left on device",
        ),
        ("train run.yaml --cfg job", "full", 1, "cannot write to standard output: No space left on device"),
    ],
)
def test_a_product_that_is_not_delivered_is_a_failure(words, how, status, said):
    with broken(how) as stream:
        done = subprocess.run(command_line(*words.split()), stdout=stream, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.partition("\n")[0]) == (status, said)


@pytest.mark.parametrize(("chunks", "rows"), [(1, 100_000), (40, 1000)], ids=["a part", "the whole"])
def test_a_failed_write_of_parquet_is_explained_and_leaves_nothing(chunks, rows):
    script = f"""
import resource, pathlib, numpy, polars
from trainer.errors import RunError
from trainer.storage.table_writer import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    write_table(pathlib.Path("p.parquet"), (polars.DataFrame(numpy.random.rand({rows})) for _ in range({chunks})))
except RunError as error:
    print(error)
"""
    before = set(Path().iterdir())
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout[:22], done.stderr) == ("cannot write p.parquet", "")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe\x00",
        b"date,event\n2020-01-01,born\n",
        b"epoch,loss\n0,1.5\n",
        b"epoch,step,train_loss\n,,\n",
    ],
)
def test_foreign_files_beside_a_checkpoint_are_left_aside(stackfit, content):
    for name in ("history.csv", "metrics.json", "config.yaml"):
        Path("run", name).write_bytes(content)
    stackfit("evaluate", "run/best.ckpt", "--report", "page.html")
    assert "The training loss is" not in Path("page.html").read_text(encoding="utf-8")
    Path("run/sweep.json").write_bytes(content or b"[1]")
    assert stackfit("evaluate", "run", status=2).says("sweep.json")


@pytest.mark.parametrize(
    ("allocate", "said"),
    [
        (lambda: np.empty(2**58), "the machine ran out of memory"),
        (lambda: torch.empty(2**58), "the machine ran out of memory"),
        (
            lambda: fail(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
            "the GPU ran out",
        ),
    ],
)
def test_running_out_of_memory_says_what_to_lower(stackfit, monkeypatch, allocate, said):
    monkeypatch.setattr("trainer.training.loss.StepLoss.parts", lambda *arguments: allocate())
    assert stackfit("train", "run.yaml", status=1).says(f"{said}.*\n  fix: lower `train.batch_size`")


def fail(error):
    raise error


def test_control_characters_are_shown_escaped(stackfit):
    name = "a\x1b[2J\x9b\x07b"
    table().rename({"x": name}).write_csv("train.csv")
    for words, status in (
        (["check", "run.yaml"], 0),
        (["check", "run.yaml", "--json"], 0),
        (["init", "train.csv", "--target", "label"], 0),
        (["check", "run.yaml", "data.target=absent"], 2),
    ):
        result = stackfit(*words, status=status)
        assert result.says(r"\[2J")
        assert not result.says("[\x1b\x9b\x07]")
    assert name in stackfit("check", "run.yaml", "--json").json["fields"]


@given(st.text())
def test_escaping_changes_only_what_is_not_printable(text):
    shown = escape_line(text)
    assert len(shown.splitlines()) <= 1
    assert shown == text or not text.isprintable()


def test_a_sweep_with_folds_is_evaluated_by_its_refit_but_never_on_its_training_rows(stackfit):
    stackfit(
        "train",
        "run.yaml",
        "-m",
        "optimizer.lr=1e-4,0.1",
        "sweep.folds=2",
        "sweep.final=refit",
        "sweep.workers=1",
        "--out",
        "cv",
    )
    first, second = stackfit("evaluate", "cv", "--data", "holdout.csv", "--json").json
    assert first["metrics"] == stackfit("evaluate", "cv/best.ckpt", "--data", "holdout.csv", "--json").json
    assert second["model"].endswith("fold_0")

    winner = stackfit("evaluate", "cv", "--json").json[0]
    folds = [json.loads(path.read_text()) for path in Path(winner["model"]).glob("*/metrics.json")]
    assert (winner["model"], winner["cross_validated"]) == (first["model"].replace("refit", "trial"), 2)
    assert winner["metrics"]["label"]["loss"] == statistics.fmean(
        each["validation"]["label"]["loss"] for each in folds
    )
    assert stackfit("evaluate", "cv", "--report", "page.html").says("Cross-validated scores")
    for models in (["cv/best.ckpt"], ["cv", "run"]):
        assert stackfit("evaluate", *models, status=2).says("--data")

    Path(winner["model"], "fold_0/metrics.json").write_text('{"accuracy": 1}')
    assert stackfit("evaluate", "cv", status=2).says("metrics.json is damaged")


def test_a_search_keeps_its_study_in_a_folder_of_any_name(tmp_path):
    from trainer.sweeps.search import Search
    from trainer.sweeps.space import ChoiceDimension

    folder = tmp_path / "odd" / "a b%41?c#é"
    folder.mkdir(parents=True)
    for expected in (0, 1):
        assert (
            Search(folder, {"a": ChoiceDimension(["1"])}, trials=2, maximize=True, seed=0).ask()[0]
            == expected
        )
    assert [path for path in folder.parent.rglob("*") if path != folder] == [folder / "study.db"]


@pytest.mark.slow
def test_mlflow_keeps_every_target_apart_under_an_inherited_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    targets = ["价格", "数量", "cost $", "cost €"]
    table().with_columns(
        (pl.col("price") + i * pl.col("z")).alias(name) for i, name in enumerate(targets)
    ).write_csv("train.csv")
    words = ["data.train=train.csv", f"data.target=[{','.join(targets)}]", "train.epochs=1", "logger=mlflow"]
    subprocess.run(command_line("train", *words, "--out", "out"), env=os.environ | {"RANK": "1"}, check=True)
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    (stored,) = client.search_runs([client.get_experiment_by_name("stackfit").experiment_id])
    assert (stored.info.status, stored.data.params["train/epochs"]) == ("FINISHED", "1")
    scores = json.loads(Path("out/metrics.json").read_text(encoding="utf-8"))["validation"]
    logged = [stored.data.metrics[f"validation/{key}/rmse"] for key in ("价格", "数量", "cost _", "cost __2")]
    assert logged == [scores[name]["rmse"] for name in targets]


def test_tensorboard_has_the_settings_with_their_scores(stackfit):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.plugins.hparams import metadata

    stackfit("train", "run.yaml", "logger=tensorboard", "optimizer.lr=0.02", "--out", "out")
    content = accumulator.EventAccumulator("out/tensorboard").Reload().PluginTagToContent("hparams")
    session = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    experiment = metadata.parse_experiment_plugin_data(content[metadata.EXPERIMENT_TAG])
    assert session.hparams["optimizer/lr"].number_value == 0.02
    assert "validation/label/accuracy" in [info.name.tag for info in experiment.metric_infos]


def test_denormals_are_flushed_in_threads_that_began_earlier_and_only_while_training():
    from trainer.inference.hardware import tuned_for_training

    def share_kept():
        denormals = torch.ones(1 << 18, dtype=torch.int32).view(torch.float32)
        return (denormals * 3).view(torch.int32).bool().float().mean().item()

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert share_kept() == 1
        with tuned_for_training(2):
            assert share_kept() == 0
        assert share_kept() == 1
    finally:
        torch.set_num_threads(threads)
