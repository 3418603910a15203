"""A loss of the user's that names fields and layers, takes `lengths`, or wants its target unscaled."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import stackfit as front_door
from layers.runtime.loss_batch import LossBatch, LossContext
from layers.tasks.own_loss import LossCode
from trainer.storage.upgrade.format_2.losses import keep_loss_arguments

LOSSES = """
import torch
from torch import nn
import torch.nn.functional as F

CALLS = []

def plain(y, target):
    return (y - target).square()

def by_name(y, target, x, region, hidden):
    CALLS.append({"y": y, "target": target, "x": x, "region": region, "hidden": hidden})
    return (y - target).abs()[:, 0] / x.abs()

def ignoring(y, target, **named):
    CALLS.append({"y": y, **named})
    return plain(y, target)

def pulling(y, target, layers):
    return plain(y, target) + layers["side"].square().mean(1, keepdim=True)

class OnSequences(nn.Module):
    def forward(self, y, target, lengths, fields=None, layers=None):
        CALLS.append({"y": y, "lengths": lengths, **(fields or {}), **(layers or {})})
        return F.cross_entropy(y, target, reduction="none")

def absolute(y, target):
    CALLS.append({"y": y, "target": target})
    return (y - target).abs()
"""
ENSEMBLE = "{type:ensemble,members:3,layers:[{type:dense,name:hidden,units:8},tanh,head]}"
TEXTS = pl.DataFrame({"text": ["a b", "b c a a b c", "c", "a c b"] * 10, "label": list("xyxy") * 10})


@pytest.fixture(autouse=True)
def losses(run_file, put, sample):
    put("losses.py", LOSSES)
    put("train.csv", sample(targets=["price"]))


def calls():
    return sys.modules["losses"].CALLS


def loss(name, options=""):
    return f"network.layers.head.loss={{_target_:losses.{name}{options and ','}{options}}}"


def test_a_loss_gets_the_fields_layers_and_raw_target_of_its_own_rows(fit, put, sample, stackfit):
    put("test.csv", rows := sample(30, seed=1, targets=["price"]))
    options = "fields:[x,region],layers:[hidden],raw_target:true"
    run = fit("data.target=price", "data.test=test.csv", loss("by_name", options))
    known = pl.concat([rows, sample(targets=["price"])])
    price_of = dict(zip(known["x"].round(4), known["price"], strict=True))
    first = calls()[0]
    assert {name: each.shape for name, each in first.items()} == {
        "y": (16, 1),
        "target": (16, 1),
        "x": (16,),
        "region": (16,),
        "hidden": (16, 8),
    }
    assert (first["region"].dtype, first["hidden"].requires_grad) == (torch.int64, True)
    assert first["target"][:, 0].tolist() == pytest.approx(
        [price_of[round(x, 4)] for x in first["x"].tolist()]
    )

    predicted = front_door.load(run.folder).predict(rows)["price"]  # this needs none of the loss's code
    wanted = ((predicted - rows["price"]).abs() / rows["x"].abs()).mean()
    assert run.metrics["test"]["price"]["loss"] == pytest.approx(wanted, rel=1e-5)
    scores = front_door.load(run.folder, allow=["losses"]).evaluate()
    assert scores["price"]["loss"] == pytest.approx(wanted, rel=1e-5)
    stackfit("export", run.folder, "--out", "model.onnx")


def test_each_member_of_an_ensemble_is_given_its_own_features(fit):
    run = ("data.target=price", "train.precision=64", f"network.layers=[{ENSEMBLE}]")
    named, plain = fit(*run, loss("ignoring", "fields:z,layers:hidden")), fit(*run, loss("plain"))
    assert {(each["y"].shape[1:], each["hidden"].shape[1:]) for each in calls()} == {((1,), (8,))}
    assert all(len(each["y"]) == len(each["z"]) == len(each["hidden"]) for each in calls())
    assert not torch.equal(calls()[0]["hidden"], calls()[1]["hidden"])
    torch.testing.assert_close(named.weights(), plain.weights())
    assert named.metrics["validation"]["price"] == pytest.approx(plain.metrics["validation"]["price"])


def test_a_layer_that_only_the_loss_reads_is_trained(fit):
    layers = "[{type:dense,name:hidden,units:8},head,{type:dense,name:side,units:2,from:hidden}]"
    run = ("data.target=price", f"network.layers={layers}", loss("pulling", "layers:[side]"))
    short, long = fit(*run, "train.epochs=1"), fit(*run)
    assert "no output depends" not in long.printed
    assert not torch.equal(short.weights()["side"]["weight"], long.weights()["side"]["weight"])


def test_another_target_can_be_a_field(fit, put, sample):
    put("train.csv", sample(targets=["price", "label"]))
    heads = "{type:head,target:price},{type:head,name:flag,target:label,weight:0}"
    layers = f"network.layers=[{{type:dense,units:8}},{heads}]"
    fit("data.target=[price,label]", layers, loss("ignoring", "fields:[label]"))
    assert set(calls()[0]["label"].tolist()) == {0, 1}


def test_sequences_are_padded_for_a_target_of_each_sample(fit, put):
    put("train.csv", TEXTS)
    layers = "network.layers=[{type:embedding,size:4},global_pool,head]"
    fit(layers, "data.types={text:tokens}", loss("OnSequences", "fields:[text],layers:[embedding]"))
    for call in calls():
        assert call["embedding"].shape == (len(call["y"]), call["lengths"].max(), 4)
        assert call["text"].count_nonzero(1).tolist() == call["lengths"].tolist()


def test_sequences_are_packed_for_a_target_of_each_step(fit, put):
    records = [{"words": text.split(), "tags": text.upper().split()} for text in TEXTS["text"]]
    put("train.jsonl", "\n".join(map(json.dumps, records)))
    put("test.jsonl", json.dumps({"words": ["a", "b", "c"], "tags": ["A", "UNSEEN", "C"]}))
    data = ("data.train=train.jsonl", "data.test=test.jsonl", "data.target=tags")
    fit(*data, "network.layers=[{type:embedding,size:4},head]", loss("OnSequences", "fields:[words]"))
    assert all(call["words"].shape == (call["lengths"].sum(),) == call["y"].shape[:1] for call in calls())
    assert [2] in [call["lengths"].tolist() for call in calls()]


def test_a_forecast_can_have_a_raw_target(fit, put):
    put("train.csv", pl.DataFrame({"day": range(120), "sales": 1000 + 50 * np.sin(np.arange(120))}))
    data = ("data.target=sales", "data.forecast={time:day,horizon:3}", "train.max_steps=2")
    fit(*data, "network.layers=[flatten,head]", loss("absolute", "raw_target:true"))
    first = calls()[0]
    assert first["y"].shape == first["target"].shape == (16, 3)
    assert first["target"].sub(1000).abs().max() <= 50
    assert first["y"].sub(1000).abs().max() < 500


def test_contexts_of_batches_are_joined_and_selected_by_sample():
    short = LossContext(torch.tensor([1]), {"text": torch.tensor([[7]])})
    long = LossContext(torch.tensor([2, 1]), {"text": torch.tensor([[8, 9], [6, 0]])})
    batch = LossBatch(torch.zeros(3, 1), torch.zeros(3), None, LossContext.join([short, long]))
    kept = batch.select(torch.tensor([True, True, False]), entries_are_steps=False).context
    assert (kept.lengths.tolist(), kept.fields["text"].tolist()) == ([1, 2], [[7, 0], [8, 9]])


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("ignoring, fields: [regoin]", "no input or target is called `regoin`\n.*`region`"),
        ("ignoring, layers: [hiden]", "there is no layer `hiden`\n.*`hidden`"),
        ("ignoring, layers: [head.output]", "`head.output` ends in an output"),
        ("plain, fields: [x]", "`losses.plain` has no free parameter that could take `x`"),
        ("by_name, fields: [x, region]", "`losses.by_name` needs `hidden`"),
        ("plain, layers: 3, raw_target: maybe", "`raw_target` cannot be"),
    ],
)
def test_a_mistake_in_a_loss_is_reported_by_its_line(stackfit, run_file, written, said):
    head = f"- {{type: head, loss: {{_target_: losses.{written}}}}}"
    run_file.write_text(run_file.read_text().replace("- head", head))
    assert stackfit("check", run_file, "data.target=price", status=2).says(f"run.yaml:8: .*{said}")


def test_lengths_must_be_those_of_one_sequence(stackfit, run_file, put):
    put("train.csv", TEXTS.with_columns(other=pl.col("text").reverse()))
    branches = [
        f"{{type:embedding,size:4,from:{name}}},{{type:global_pool,name:{name}s}}"
        for name in ("text", "other")
    ]
    layers = f"network.layers=[{','.join(branches)},{{type:concat,from:[texts,others]}},head]"
    run = ("check", run_file, layers, "data.types={text:tokens,other:tokens}")
    assert stackfit(*run, loss("OnSequences"), status=2).says("takes `lengths`, but those of .* can differ")
    stackfit(*run, loss("OnSequences", "fields:[other]"))


def test_an_argument_of_a_taken_name_still_reaches_a_loss_of_format_2(put):
    put("perceptual.py", "def loss(y, target, layers):\n    return (y - target).square() * sum(layers)\n")
    stored = {"_target_": "perceptual.loss", "_folder_": str(Path.cwd()), "layers": [3, 8]}
    network = {"layers": [{"type": "block", "layers": [{"type": "head", "loss": stored}]}]}
    (block,) = keep_loss_arguments({"network": network}, None)["network"]["layers"]
    code = LossCode.parse(block["layers"][0]["loss"])
    assert LossCode.parse(code.to_dict()) == code
    with front_door.allowing(["perceptual"]):
        assert code.bind("price").function(torch.ones(1), torch.zeros(1)) == 11
