"""Low-rank adapters, and pairs of texts, on a tiny published model."""

import copy
from pathlib import Path

import onnx
import pytest
import torch
import transformers

import stackfit as api
from layers.kinds.pretrained.dense import speed_up_dense_layers
from tests import published
from tests.small_jobs import SMALL_JOBS

DATA = ("data.train=rows.csv", "data.target=y", "data.id=id")
LORA = "network.layers.pretrained.lora.rank=2"


@pytest.fixture
def table(stackfit, monkeypatch):
    monkeypatch.setattr(
        "trainer.inputs.pieces.coverage.ENGLISH_MODEL", str(published.text_model(Path("model").absolute()))
    )
    rows = SMALL_JOBS["pretrained_pair"].table(60)
    rows.write_csv("rows.csv")
    return rows


def test_only_the_adapters_learn_and_an_export_merges_them(stackfit, table):
    settings = (*DATA, "data.ignore=reply", "network=pretrained", "train.max_steps=5")
    adapters = (
        2 * 2 * (4 * (16 + 16) + 2 * (16 + 32))
    )  # blocks, rank, and each dense layer's inputs and outputs
    assert stackfit("check", *settings, LORA).says(rf"pretrained .* {adapters} trainable, [\d,]+ frozen")
    stackfit("train", *settings, LORA, "--out", "run")
    weights = api.load("run").checkpoint.weights["pretrained"]
    original = transformers.AutoModel.from_pretrained("model").state_dict()
    for name, tensor in weights.items():
        if "lora_" in name:
            assert tensor.abs().min() > 0, name
        else:
            assert torch.equal(tensor, original[name.removeprefix("model.").replace("base_layer.", "")]), name
    stackfit("export", "run", "--out", "model.onnx")  # which compares its answers with those of `predict`
    assert not [each for each in onnx.load("model.onnx").graph.initializer if sorted(each.dims) == [2, 32]]


def test_resuming_with_adapters_is_exact(stackfit, table, signal_at):
    settings = (
        *DATA,
        "network=pretrained",
        LORA,
        "network.layers.pretrained.lora.dropout=0.1",
        "train.max_steps=6",
    )
    stackfit("train", *settings, "--out", "whole")
    signal_at(2)
    stackfit("train", *settings, "--out", "broken", status=143)
    stackfit("resume", "broken")
    torch.testing.assert_close(
        *(api.load(each).checkpoint.weights for each in ("whole", "broken")), rtol=0, atol=0
    )


def test_adapters_of_unknown_modules_are_refused_with_the_known_ones(stackfit, table):
    refusal = stackfit(
        "check", *DATA, "network=pretrained", "network.layers.pretrained.lora.modules=q", status=2
    )
    assert refusal.says("name some of query, key, value, dense")


def test_two_texts_share_one_encoder_and_embed_needs_only_one(stackfit, table):
    assert stackfit("train", *DATA, "network=pretrained", "train.max_steps=2", "--out", "run").says(
        "pretrained_2 .*shared"
    )
    model = api.load("run")
    first = model.embed(table.select(reply="review"), "pretrained")
    assert first == pytest.approx(model.embed(table.select("review"), "pretrained_2"), abs=1e-6)


@pytest.mark.parametrize(
    "texts", [("good", "the film was awful"), ("the " * 20, "bad film"), ("the " * 9, "film " * 9)]
)
def test_a_pair_is_read_as_the_library_reads_it(stackfit, table, texts):
    layers = "network.layers=[{type:pretrained,model:model,from:[review,reply]},head]"
    stackfit("train", *DATA, layers, "train.max_steps=1", "--out", "run")
    fed = transformers.AutoTokenizer.from_pretrained("model")(
        *texts, truncation=True, max_length=12, return_tensors="pt"
    )
    expected = (
        transformers.AutoModel.from_pretrained("model")(**fed).last_hidden_state.mean(1).detach().numpy()
    )
    found = api.load("run").embed([dict(zip(("review", "reply"), texts, strict=True))], "pretrained")
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(3, 128), (5, 13, 128), (4, 16, 128)])
def test_a_dense_layer_as_a_convolution_has_the_same_values_and_gradients(shape):
    torch.manual_seed(0)
    plain, x = torch.nn.Linear(128, 130), torch.randn(shape, requires_grad=True)
    fast = copy.deepcopy(plain)
    speed_up_dense_layers(fast)
    assert type(fast) is not type(plain)
    found, expected = (
        (y := layer(x), *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]))
        for layer in (fast, plain)
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-3)
