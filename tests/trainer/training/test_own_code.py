"""`_target_` at each place of a run file."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch
from sklearn import metrics

import stackfit as front_door

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_code"
MINE = """
from pathlib import Path
import pytorch_lightning as pl, torch
from torch import nn

STRAY = nn.Parameter(torch.ones(1))

class Diary(pl.Callback):
    def __init__(self):
        self.seen = []
    def on_train_epoch_start(self, trainer, module):
        self.seen.append(["epoch", trainer.current_epoch])
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.seen.append([index, trainer.global_step])
    def on_train_end(self, trainer, module):
        Path(trainer.default_root_dir, "diary.txt").write_text(str(self.seen))
    def state_dict(self):
        return {"seen": self.seen}
    def load_state_dict(self, state):
        self.seen = state["seen"]

class Faulty(pl.Callback):
    def on_train_batch_end(self, *arguments):
        return 1 / 0

class Unsavable(pl.Callback):
    def state_dict(self):
        return {"me": self}

class Borrower(nn.Module):
    def forward(self, x):
        return x * STRAY

class Mean(nn.Module):
    def forward(self, x):
        return x.mean(1)

def squared(y, target):
    return (y - target).square().mean()

def broken(y, target):
    return y.missing
"""


@pytest.fixture(autouse=True)
def mine(put):
    put("mine.py", MINE)


def assert_same_weights(one, other):
    torch.testing.assert_close(
        *(torch.load(f"{each}/last.ckpt")["weights"] for each in (one, other)), rtol=0, atol=0
    )


def test_the_example_trains_is_stopped_and_resumes_bit_for_bit(stackfit, signal_at):
    run = (shutil.copytree(EXAMPLE, "example") + "/run.yaml", "train.epochs=2")
    stackfit("train", *run, "--out", "whole")
    signal_at(40)
    stackfit("train", *run, "--out", "broken", status=143)
    assert stackfit("resume", "broken", status=2).says("--allow parts")
    stackfit("resume", "broken", "--allow", "parts", "--allow", "sklearn")
    assert_same_weights("whole", "broken")
    assert json.loads(Path("broken/metrics.json").read_text())["validation"]["digit"]["mcc"] > 0.7
    assert stackfit("verify", *run).says("gate")


def test_the_distilled_student_follows_its_teacher_and_then_stands_alone(stackfit, signal_at, same_run):
    example, few = Path(shutil.copytree(EXAMPLE.with_name("distil"), "example")), "data.limit=320"
    stackfit("train", example / "teacher.yaml", few, "train.epochs=4", "--out", "runs/teacher")
    student = ("train", example / "student.yaml", few, "train.epochs=8", "data.augment.shift=0")
    student += ("network.layers.head.loss.imitation=1",)  # so the labels teach it nothing
    stackfit(*student, "--out", "whole")
    assert json.loads(Path("whole/metrics.json").read_text())["validation"]["digit"]["accuracy"] > 0.8
    signal_at(12)
    stackfit(*student, "--out", "broken", status=143)
    stackfit("resume", "broken", "--allow", "distillation")
    same_run(Path("whole"), Path("broken"))
    assert Path("whole/best.ckpt").stat().st_size < Path("runs/teacher/best.ckpt").stat().st_size / 5
    shutil.rmtree("runs")
    shutil.rmtree(example)
    stackfit("export", "whole", "--out", "student.onnx")


@pytest.mark.parametrize("step", [3, 5, 7])
def test_callbacks_see_a_resumed_run_as_an_unbroken_one(stackfit, run_file, signal_at, step):
    run = (run_file, "callbacks.diary._target_=mine.Diary", "train.epochs=3")
    run += ("schedule={_target_:torch.optim.lr_scheduler.MultiStepLR,milestones:[1,2],gamma:0.5}",)
    stackfit("train", *run, "--out", "whole")
    signal_at(step)
    stackfit("train", *run, "--out", "broken", status=143)
    stackfit("resume", "broken", "--allow", "mine", "--allow", "torch.optim")
    assert_same_weights("whole", "broken")
    assert Path("broken/diary.txt").read_text() == Path("whole/diary.txt").read_text()
    assert Path("whole/diary.txt").read_text().endswith("[3, 14], [4, 15]]")
    assert pl.read_csv("broken/history.csv")["lr"].to_list() == pytest.approx([0.003, 0.0015, 0.00075])


def test_a_stock_callback_can_end_the_run(fit, stackfit):
    stopper = (
        "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:validation/loss,min_delta:9,patience:1}"
    )
    run = fit("train.epochs=9", f"callbacks.stop={stopper}")
    assert (len(run.history), "a callback asked for it" in run.printed) == (2, True)
    assert stackfit("resume", run.folder, "--allow", "pytorch_lightning").says("No epoch is left")


@pytest.mark.parametrize(
    ("built_in", "own"),
    [
        (["optimizer=sgd"], ["optimizer={_target_:torch.optim.SGD,lr:0.03,momentum:0.9}"]),
        ([], ["network.layers.head.loss={_target_:torch.nn.MSELoss}"]),
        ([], ["network.layers.head.loss={_target_:mine.squared}"]),
        (["data.weight=x"], ["data.weight=x", "network.layers.head.loss={_target_:torch.nn.MSELoss}"]),
        ([], ["network.layers.tanh={type:module,_target_:torch.nn.Tanh}", "engine=reference"]),
    ],
)
def test_torchs_own_classes_train_as_the_built_in_ones(fit, put, sample, built_in, own):
    put("train.csv", sample(targets=["price"]).with_columns(pl.col("x").abs()))
    one, other = (fit("data.target=price", "train.precision=64", *each) for each in (built_in, own))
    torch.testing.assert_close(other.weights(), one.weights())
    assert other.metrics["validation"]["price"] == pytest.approx(one.metrics["validation"]["price"])


def test_a_schedule_that_takes_total_steps_is_given_them(fit):
    run = fit("train.epochs=4", "schedule={_target_:torch.optim.lr_scheduler.OneCycleLR,max_lr:0.1}")
    assert run.history["lr"][0] > 0.05 > 1e-4 > run.history["lr"][-1]


def test_metrics_of_both_conventions_are_scored_and_monitored(fit, put, sample):
    put("test.csv", rows := sample(60, seed=1))
    run = fit(
        "data.test=test.csv",
        "train.metrics.area={_target_:torchmetrics.classification.BinaryAUROC}",
        "train.metrics.mcc={_target_:sklearn.metrics.matthews_corrcoef}",
        "train.monitor=area",
    )
    scores, model = run.metrics["test"]["label"], front_door.load(run.folder)
    assert scores["area"] == pytest.approx(scores["auc"])
    assert scores["mcc"] == pytest.approx(
        metrics.matthews_corrcoef(rows["label"], model.predict(rows)["label"])
    )
    assert front_door.load(run.folder, allow=["torchmetrics", "sklearn"]).evaluate()[
        "label"
    ] == pytest.approx(scores)


def test_a_list_of_loggers_each_get_the_figures(stackfit, run_file):
    csv = "{_target_: pytorch_lightning.loggers.CSVLogger, name: %s}"
    run_file.write_text(run_file.read_text() + f"logger: [{csv % 'one'}, {csv % 'two'}]\n")
    stackfit("train", run_file, "--out", "run")
    for name in ("one", "two"):
        assert (
            len(pl.read_csv(f"run/{name}/version_0/metrics.csv")["validation/label/loss"].drop_nulls()) == 2
        )


def test_a_module_never_meets_padding(fit, put):
    words = pl.DataFrame({"text": ["a b", "b c a a b c", "c", "a c b"] * 10, "label": list("xyxy") * 10})
    put("train.csv", words)
    layers = "network.layers=[{type:embedding,size:4},{type:module,_target_:mine.Mean},head]"
    model = front_door.load(fit(layers, "data.types={text:tokens}").folder, allow=["mine"])
    alone = [model.predict(words[row])["label_p_x"][0] for row in range(4)]
    assert model.predict(words)["label_p_x"][:4].to_list() == pytest.approx(alone)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("optimizer: {_target_: torch.optim.Adamw}", "run.yaml:10: `torch.optim` has no `Adamw`\n.*`AdamW`"),
        ("optimizer:\n  _target_: torch.optim.SGD\n  momentm: 0.5", "run.yaml:12: .*`momentm`\n.*`momentum`"),
        ("schedule: {_target_: torch.optim.lr_scheduler.StepLR}", "run.yaml:10: .* needs `step_size`"),
        (
            "callbacks: {a: {_target_: yours.Thing}}",
            "run.yaml:10: there is no module `yours`\n.*beside the run file",
        ),
        ("callbacks: {a: {_target_: Diary}}", "run.yaml:10: 'Diary' is no dotted name"),
        ("callbacks: {a: {patience: 3}}", "run.yaml:10: .*_target_` is missing"),
    ],
)
def test_a_mistake_in_a_target_is_reported_by_its_line(stackfit, run_file, lines, said):
    run_file.write_text(f"{run_file.read_text()}{lines}\n")
    assert stackfit("check", run_file, status=2).says(said)


@pytest.mark.parametrize(
    ("setting", "status", "said"),
    [
        (
            "callbacks.bad._target_=mine.Faulty",
            1,
            r"`callbacks.bad` \(mine.Faulty\) failed:\nTraceback.*\n.*mine.py",
        ),
        (
            "network.layers.head.loss._target_=mine.broken",
            1,
            r"(?s)the loss of label.*y.missing.*AttributeError",
        ),
        ("callbacks.bad._target_=mine.Unsavable", 1, "the state of `callbacks.bad` holds Python objects"),
        ("network.layers.tanh={type:module,_target_:mine.Borrower}", 2, "uses weights that it does not own"),
        (
            "network.layers.tanh={type:module,_target_:torch.nn.Linear,in_features:5,out_features:2}",
            2,
            r"(?s)on a trial batch of \(3, 8\).*shapes cannot be multiplied",
        ),
    ],
)
def test_failing_code_is_shown_with_the_key_that_named_it(stackfit, run_file, setting, status, said):
    assert stackfit("train", run_file, setting, status=status).says(said)


def test_mixup_blends_inputs_and_refuses_codes(fit, stackfit):
    assert stackfit("check", "run.yaml", "data.augment.mixup=1", status=2).says(
        "`categories` cannot be blended"
    )
    settings = ("data.ignore=region", "optimizer.lr=0.05", "train.epochs=12")
    plain, mixed = fit(*settings), fit(*settings, "data.augment.mixup=1")
    assert plain.history["train_loss"][-1] < 0.7 * mixed.history["train_loss"][-1]
    assert mixed.metrics["validation"]["label"]["auc"] > 0.9
