"""`data.augment.own`."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import pytorch_lightning
import torch

import stackfit as front_door
from tests import published

CHANGES = """
import random
import numpy as np, torch
from torch import nn

SEEN = []

def watch(x):
    SEEN.append(x.clone())
    return x

def add(x, amount=1):
    return x.add_(amount)

def adder(amount, **ignored):
    return lambda x: x + amount

class Chain:
    def __init__(self, steps):
        self.steps = steps
    def __call__(self, x):
        for step in self.steps:
            x = step(x)
        return x

class Noise(nn.Module):
    def __init__(self):
        super().__init__()
        self.start = float(torch.rand(())) + random.random() + np.random.rand()
    def forward(self, x):
        assert self.training
        SEEN.append((self.start, float(torch.rand(())), random.random(), np.random.rand()))
        return x + sum(SEEN[-1]) * torch.randn_like(x)

def mirror(x):
    return x.numpy()[..., ::-1]

def twice(x):
    return torch.cat([x, x], 1)

def nothing(x):
    pass

def halve(x):
    return x / 2

def broken(x):
    return x.missing
"""
TEXTS = ["a b", "b c a a b c", "c", "a c b"] * 10
TOKENS = ("data.types={text:tokens}", "network.layers=[{type:embedding,size:4},global_pool,head]")


@pytest.fixture(autouse=True)
def changes(put):
    put("changes.py", CHANGES)


def own(*entries):
    return f"data.augment.own=[{','.join(f'{{_target_:changes.{entry}}}' for entry in entries)}]"


def take_seen():
    seen = sys.modules["changes"].SEEN
    taken, seen[:] = list(seen), []
    return taken


def test_they_run_in_order_on_each_training_batch_and_leave_the_rows_as_they_were(fit):
    chain = "Chain,steps:[{_target_:changes.adder,amount:10}]"
    fit(own("watch", "add,amount:2", "adder,amount:3", chain, "watch"))
    before, after = (seen := take_seen())[::2], seen[1::2]
    assert [tuple(each.shape) for each in before] == ([(16, 2)] * 4 + [(8, 2)]) * 2
    torch.testing.assert_close(torch.cat(after), torch.cat(before) + 15)
    assert torch.equal(torch.cat(before[:5]).sort(0).values, torch.cat(before[5:]).sort(0).values)


def test_a_column_or_an_input_of_codes_can_be_named(fit):
    fit(own("watch", "add,input:z", "watch", "watch,input:[region,categories]"))
    before, after, column, codes = take_seen()[:4]
    torch.testing.assert_close(after, before + torch.tensor([0, 1]))
    assert (codes.dtype, codes.shape) == (torch.int64, (16, 1))
    assert torch.equal(column, codes)


def test_pictures_come_as_floats_up_to_one_and_return_to_their_scale(fit, folders, same_run):
    run = (f"data.train={folders(each=8)}", "network.layers=[flatten,head]")
    plain, watched = fit(*run), fit(*run, own("watch", "mirror", "mirror", "watch,per_sample:true"))
    batch, sample = take_seen()[:2]
    assert (batch.dtype, batch.ndim, batch.min(), batch.max()) == (torch.float32, 4, 0, 1)
    assert torch.equal(sample, batch[0])
    same_run(plain.folder, watched.folder)


def test_sequences_come_one_by_one_and_may_change_their_lengths(fit, put):
    put("train.csv", pl.DataFrame({"text": TEXTS, "label": list("xyxy") * 10}))
    fit(*TOKENS, own("twice", "watch", "watch,per_sample:true"))
    shapes = {tuple(each.shape) for each in take_seen()}
    assert shapes == {shape for steps in (2, 4, 6, 12) for shape in [(1, steps), (steps,)]}


def test_a_sequence_with_a_target_at_each_step_keeps_its_length(stackfit, run_file, jsonl):
    words = [text.split() for text in TEXTS]
    data = (f"data.train={jsonl(words=words, tags=words)}", "data.target=tags")
    run = ("train", run_file, *data, "network.layers=[{type:embedding,size:4},head]")
    stackfit(*run, own("mirror"))
    assert stackfit(*run, own("twice"), status=2).says("keep the number of steps")


@pytest.mark.parametrize(
    "more", [[], ["train.accumulate=2", "callbacks.idle._target_=pytorch_lightning.Callback"]]
)
def test_every_generator_is_seeded_for_each_step_so_resuming_is_exact(
    stackfit, run_file, signal_at, same_run, more
):
    run = ("train", run_file, own("Noise"), *more)
    np.random.seed(1), random.seed(1)
    stackfit(*run, "--out", "whole")
    assert (np.random.rand(), random.random()) == (np.random.RandomState(1).rand(), random.Random(1).random())
    draws = np.array(take_seen())
    assert len(np.unique(draws[:, 1:])) == 3 * len(draws)
    signal_at(4)
    stackfit(*run, "--out", "broken", status=143)
    assert stackfit("resume", "broken", status=2).says("--allow changes")
    stackfit("resume", "broken", "--allow", "changes", "--allow", "pytorch_lightning")
    same_run(Path("whole"), Path("broken"))


def test_a_trainer_of_the_users_runs_them_too(fit):
    run = fit(own("Noise"))
    module, data = front_door.lightning("run.yaml", [own("Noise")])
    pytorch_lightning.Trainer(max_epochs=2, accelerator="cpu", barebones=True).fit(module, datamodule=data)
    torch.testing.assert_close(module.network.snapshot(), run.weights(), rtol=0, atol=0)


def test_a_trained_model_needs_none_of_their_code(fit, stackfit):
    run = fit(own("Noise"))
    assert list(json.loads((run.folder / "provenance.json").read_text())["code"]) == ["changes.py"]
    Path("changes.py").unlink()
    take_seen()
    stackfit("predict", run.folder, "train.csv", "--out", "predicted.csv")
    stackfit("evaluate", run.folder)
    stackfit("export", run.folder, "--out", "model.onnx")
    assert take_seen() == []


def test_a_frozen_pretrained_layer_is_stored_only_if_its_input_is_left_alone(fit, put, tmp_path):
    rows = {"text": ["good film", "bad film"] * 20, "x": np.arange(40.0) % 7, "label": ["x", "y"] * 20}
    put("train.csv", pl.DataFrame(rows))
    encoder = f"{{type:pretrained,name:encoder,model:{published.text_model(tmp_path / 'model')},from:text}}"
    run = (
        "data.types={text:text}",
        f"network.layers=[{encoder},{{type:concat,from:[encoder,features]}},head]",
    )
    stored, changed = fit(*run, own("watch,input:x")), fit(*run, own("mirror,input:text"))
    assert "Running `encoder` once" in stored.printed
    assert "Running `encoder` once" not in changed.printed
    assert changed.history["train_loss"][0] != pytest.approx(stored.history["train_loss"][0])


def test_the_pieces_of_words_are_codes_too(stackfit, run_file, jsonl, tmp_path):
    rows = jsonl(words=[["good", "film"], ["bad"]] * 10, label=["x", "y"] * 10)
    encoder = f"{{type:pretrained,model:{published.text_model(tmp_path / 'model')}}}"
    run = (
        "train",
        run_file,
        f"data.train={rows}",
        "data.types={words:tokens}",
        f"network.layers=[{encoder},head]",
    )
    stackfit(*run, own("twice"))
    assert stackfit(*run, own("halve"), status=2).says("gave floats in place of the codes")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("_target_: changes.ad", "`changes` has no `ad`\n.*`add`"),
        ("_target_: changes.add, amont: 2", "takes no `amont`\n.*`amount`"),
        ("_target_: changes.Chain", "needs `steps`"),
        ("_target_: changes.add, input: regoin", "no input is called `regoin`\n.*`region`"),
    ],
)
def test_a_mistake_is_reported_by_its_line(stackfit, run_file, entry, said):
    written = f"  target: label\n  augment:\n    own:\n      - {{{entry}}}\n"
    run_file.write_text(run_file.read_text().replace("  target: label\n", written))
    assert stackfit("check", run_file, status=2).says(f"run.yaml:6: .*{said}")


def test_one_of_several_inputs_must_be_named(stackfit, npz):
    arrays = npz(a=np.random.default_rng(0).random((20, 3)), b=np.eye(20), y=np.arange(20) % 2)
    outcome = stackfit("check", f"data.train={arrays}", "data.target=y", own("add"), status=2)
    assert outcome.says("does not say which input it changes\n.*`a`, `b`")


@pytest.mark.parametrize(
    ("setting", "status", "said"),
    [
        (
            own("add", "twice"),
            2,
            r"twice}\]: on `numbers`, `changes.twice` turned the shape \(16, 2\) into \(16, 4\)",
        ),
        (own("nothing"), 2, "gave a NoneType"),
        (own("halve,input:region"), 2, "gave floats in place of the codes"),
        (own("add,input:categories"), 2, "gave 3, the code of no category or token\n.* to 2"),
        (own("broken"), 1, r"`data.augment.own.0` \(changes.broken\) failed:\nTraceback.*\n.*changes.py"),
        ("data.augment.own={_target_:torch.nn.PReLU}", 2, "has parameters"),
        ("data.augment.own={_target_:collections.Counter}", 2, "cannot be called"),
    ],
)
def test_what_they_give_is_checked(stackfit, run_file, setting, status, said):
    assert stackfit("train", run_file, setting, status=status).says(said)
