"""Opening what is stored never imports the code that it names, unless `--allow` says so."""

import json
import sys
from pathlib import Path

import pytest
import torch

from trainer.config.composition import compose

MODULE = """
import os
from pathlib import Path

import pytorch_lightning as pl
import torch

Path(__file__).with_suffix(".imported").touch()


class Optimizer(torch.optim.SGD):
    pass


class Schedule(torch.optim.lr_scheduler.ConstantLR):
    pass


class Loss(torch.nn.CrossEntropyLoss):
    pass


class Callback(pl.Callback):
    pass


class Logger(pl.loggers.CSVLogger):
    pass


class Squash(torch.nn.Tanh):
    pass


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return {"x": index / 7, "z": index % 5 / 3, "label": "yes" if index % 3 else "no"}


def hits(y_true, y_pred):
    return float(len(y_true))


def rate():
    return 0.1
"""
LAYERS = "network: {layers: [{type: dense, units: 4}, batch_norm, %s]}"
COMMANDS = {
    "resume": ["resume", "{}"],
    "evaluate": ["evaluate", "{}"],
    "predict": ["predict", "{}", "train.csv", "--out", "out.csv"],
    "export": ["export", "{}", "--out", "out.onnx"],
    "draw": ["draw", "{}", "--out", "out.dot"],
    "precompute": ["precompute", "{}", "--data", "train.csv", "--out", "out.ckpt"],
    "init_from": ["train", "plain.yaml", "train.init_from={}", "--out", "tuned"],
}
TRAINING, SCORING, ALL = {"resume"}, {"resume", "evaluate"}, set(COMMANDS)
PLACES = {
    "optimizer": ("optimizer: {_target_: mine.Optimizer, lr: 0.1}", TRAINING),
    "schedule": ("schedule: {_target_: mine.Schedule}", TRAINING),
    "callback": ("callbacks: {own: {_target_: mine.Callback}}", TRAINING),
    "logger": ("logger: {_target_: mine.Logger}", TRAINING),
    "loggers": ("logger: [none, {_target_: mine.Logger}]", TRAINING),
    "argument": ("optimizer: {_target_: torch.optim.SGD, lr: {_target_: mine.rate}}", TRAINING),
    "metric": ("train: {epochs: 1, metrics: {hits: {_target_: mine.hits}}}", SCORING),
    "loss": (LAYERS % "{type: head, loss: {_target_: mine.Loss}}", SCORING),
    "data": ("data: {train: {_target_: mine.Rows}, target: label}", SCORING),
    "layer": (LAYERS % "{type: module, _target_: mine.Squash}, head", ALL),
}
"""Each place, and the commands that need its code."""
ALLOW = ("--allow", "mine", "--allow", "torch.optim")
SEARCH = ("-m", "train.batch_size=int(interval(20,40))", "sweep.trials=1")


def run_file_with(section, data="train.csv"):
    lines = [f"data: {{train: {data}, target: label}}", LAYERS % "head", "train: {epochs: 1}", section]
    return "\n".join({line.partition(":")[0]: line for line in lines}.values())


def forget(folder="project"):
    """As if this were a new process."""
    sys.modules.pop("mine", None)
    Path(folder, "mine.imported").unlink(missing_ok=True)


def was_imported(folder="project"):
    return Path(folder, "mine.imported").exists()


@pytest.fixture
def stored(stackfit, put, sample, trials_in_process, monkeypatch):
    """Train a run file with this section into the folder `stored`."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    put("train.csv", sample(40))
    put("plain.yaml", run_file_with(""))
    put("project/mine.py", MODULE)

    def train(section, *arguments):
        stackfit(
            "train",
            put("project/run.yaml", run_file_with(section, "../train.csv")),
            *arguments,
            "--out",
            "stored",
        )
        forget()

    yield train
    sys.modules.pop("mine", None)


def rewrite_record(**changes):
    path = Path("stored/sweep.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("kind", [(), SEARCH], ids=["run", "sweep"])
@pytest.mark.parametrize("place", PLACES)
def test_a_command_asks_for_the_code_that_it_needs_and_imports_none_unasked(stackfit, stored, place, kind):
    section, needed_by = PLACES[place]
    stored(section, *kind)
    for name, words in COMMANDS.items():
        if kind and name not in needed_by | SCORING:  # the others open only a sweep's best.ckpt, as a run's
            continue
        command = [word.format("stored") for word in words]
        if name == "resume":
            command.append("sweep.trials=2" if kind else "train.epochs=2")
        outcome = stackfit(*command, status=2 if name in needed_by else 0)
        assert not was_imported(), name
        if name in needed_by:
            assert outcome.says("--allow mine"), name
            if (place, name) == ("layer", "export"):
                assert stackfit(*command, *ALLOW, status=2).says("cannot be written as ONNX")
            else:
                stackfit(*command, *ALLOW)
            assert was_imported(), name
            forget()


def test_allowing_a_module_does_not_allow_what_it_imports(stackfit, stored):
    stored(PLACES["layer"][0])
    checkpoint = torch.load("stored/best.ckpt", weights_only=True)
    checkpoint["config"]["network"]["layers"][2] |= {"_target_": "mine.os.mkdir", "path": "made"}
    torch.save(checkpoint, "stored/best.ckpt")
    assert stackfit("evaluate", "stored", *ALLOW, status=2).says("not defined in an allowed module")
    assert not Path("made").exists()


def test_reading_a_run_file_allows_nothing_to_a_later_command(stackfit, stored):
    stored(PLACES["layer"][0])
    compose(Path("project/run.yaml"), [])
    assert stackfit("evaluate", "stored", status=2).says("never runs code unasked")


def test_a_logger_that_is_typed_needs_no_permission(stackfit, stored, put):
    stored("")
    put("mine.py", MODULE)
    stackfit("resume", "stored", "train.epochs=2", "logger={_target_:mine.Logger}")
    assert list(Path("stored").rglob("metrics.csv"))
    assert stackfit("resume", "stored", status=2).says("--allow mine")


def test_fine_tuning_may_use_the_modules_that_the_run_file_names_but_not_their_namesakes(
    stackfit, stored, put
):
    stored(PLACES["layer"][0])
    stackfit("train", "project/run.yaml", "train.init_from=stored")
    forget()
    put("other/mine.py", MODULE)
    other = put("other/run.yaml", Path("project/run.yaml").read_text())
    assert stackfit("train", other, "train.init_from=stored", status=2).says("--allow mine")
    assert not was_imported()


def test_a_search_gets_no_code_through_the_run_file_or_the_arguments_that_it_names(stackfit, stored, put):
    stored("", *SEARCH)
    resume, arguments = ("resume", "stored", "sweep.trials=2"), list(SEARCH[1:])
    sys.path.append(str(Path("project").absolute()))
    for added in ("optimizer={_target_:mine.Optimizer}", "hydra.searchpath=[pkg://mine]"):
        rewrite_record(arguments=[*arguments, added])
        assert stackfit(*resume, status=2).says("--allow mine")
    rewrite_record(arguments=[*arguments, "logger.experiment=${oc.env:HOME}"])
    assert stackfit(*resume, status=2).says("never resolved")
    rewrite_record(arguments=[*arguments, "plugins=[project/mine.py]"])
    assert stackfit(*resume, status=2).says("has changed")
    assert not was_imported()


def test_a_search_that_read_the_environment_resumes_without_it(stackfit, stored, monkeypatch):
    monkeypatch.setenv("CLIP", "2")
    stored("", *SEARCH, "train.clip_norm=${oc.decode:${oc.env:CLIP}}", "train.seed=${train.epochs}")
    monkeypatch.delenv("CLIP")
    stackfit("resume", "stored", "sweep.trials=2")
    assert "clip_norm: 2.0" in Path("stored/trial_1/config.yaml").read_text()


@pytest.mark.parametrize(
    "settings",
    [
        {"_target_": "mine.Callback"},
        {"n_jobs": {"_target_": "mine.rate"}},
        {"setup": ["true"]},
        {"comment": "${oc.env:HOME}"},
    ],
)
def test_a_stored_launcher_is_trusted_only_with_plain_settings(stackfit, stored, settings):
    stored("", *SEARCH)
    launcher = {"_target_": "hydra_plugins.some_launcher.Launcher", "folder": "${hydra.sweep.dir}/%j"}
    rewrite_record(launcher=launcher)
    stackfit("resume", "stored")
    rewrite_record(launcher=launcher | settings)
    assert stackfit("resume", "stored", status=2).says("--allow")
    assert not was_imported()
