import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import stackfit as api
from layers.runtime.heads import find_trained_outputs
from layers.runtime.writing import Continuations, Writer
from trainer.cli.main import main
from trainer.data.rows import Ragged, Samples, Split
from trainer.inference.predictor import Predictor

LINE = "the cat sat on a mat, and then slept.\n"
NETWORKS = {
    "lstm": ["network=lstm", "network.layers.rnn.hidden_size=32", "optimizer.lr=0.02"],
    "gpt": ["network=gpt", "network.layers.decoder.repeat=1"],
    "conv": [
        "network.layers=[{type:embedding,size:16},{type:conv1d,filters:64,kernel:6,padding:causal},relu,head]"
    ],
}


@pytest.fixture(scope="module", params=NETWORKS)
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "book.txt").write_text(LINE * 150)
    data = [
        f"data.train={folder / 'book.txt'}",
        "data.next_token={context:24}",
        "train.epochs=7",
        "train.accelerator=cpu",
    ]
    assert main(["train", *data, *NETWORKS[request.param], "--out", str(folder / "run")]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return api.load(run)


def chances(model, codes):
    codes = np.array(codes, np.int32)
    predictor = Predictor(
        model.network, Split.whole(Samples(1, {"tokens": Ragged(codes, np.array([len(codes)]))}))
    )
    return predictor.values(predictor.infer(np.array([0])), "text")


def test_the_loss_is_in_nats_for_each_token(run):
    results = json.loads((run / "metrics.json").read_text())
    scores, baseline = results["validation"]["text"], results["baseline"]["validation"]["text"]
    shares = np.unique(list(LINE), return_counts=True)[1] / len(LINE)
    assert baseline["loss"] == pytest.approx(-(shares * np.log(shares)).sum(), abs=0.02)
    assert scores["perplexity"] == pytest.approx(math.exp(scores["loss"]))
    assert scores["loss"] < 0.4


def test_generate_continues_a_prompt_and_repeats_with_a_seed(run, stackfit):
    assert (
        stackfit("generate", run, "--prompt", "the cat", "--length", 50, "--top-k", 1).out
        == (LINE * 2)[:57] + "\n"
    )
    first, again, other = (
        stackfit("generate", run, "--temperature", 3, "--length", 40, "--seed", n).out for n in (1, 1, 2)
    )
    assert first == again != other


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=2, max_size=20), st.integers(1, 19)
)
def test_no_later_token_changes_a_prediction(model, pairs, kept):
    one, other = map(list, zip(*pairs, strict=True))
    np.testing.assert_allclose(
        chances(model, one)[:kept], chances(model, one[:kept] + other[kept:])[:kept], atol=1e-6
    )


def test_writing_step_by_step_gives_what_reading_it_all_does(model):
    (output,), codes, stepwise = find_trained_outputs(model.network).values(), torch.arange(1, 12), []

    def follow(values):
        stepwise.append(output.objective.predict(values)[0].numpy())
        return Continuations(torch.tensor([0]), codes[len(stepwise)][None])

    Writer(model.network, "tokens", output.node.name).write(codes[None, :1], {}, follow, 10)
    np.testing.assert_allclose(stepwise, chances(model, codes[:10].int().numpy()), atol=1e-5)


def test_it_predicts_evaluates_and_exports(model, run, stackfit):
    assert model.predict({"text": "and then sle"})["text"] == "p"
    assert stackfit("evaluate", run, "--json").json["text"]["loss"] < 0.4
    stackfit("export", run, "--out", "model.onnx")


def test_words_are_joined_as_prose(put, stackfit):
    put("book.txt", LINE * 200)
    stackfit(
        "train",
        "data.train=book.txt",
        "data.next_token={unit:word,context:8}",
        "train.epochs=2",
        "--out",
        "run",
    )
    assert (
        stackfit("generate", "run", "--prompt", "the cat", "--length", 11, "--temperature", 0).out
        == LINE + "the\n"
    )


@pytest.mark.parametrize(
    "layer",
    [
        "{type:rnn,op:gru,hidden_size:4,bidirectional:true}",
        "{type:attention,heads:2}",
        "{type:conv1d,filters:4}",
    ],
)
def test_check_refuses_a_network_that_can_see_ahead(layer, put, stackfit):
    put("book.txt", LINE * 20)
    layers = f"network.layers=[{{type:embedding,size:4}},{layer},head]"
    assert stackfit("check", "data.train=book.txt", "data.next_token={}", layers, status=2).says(
        "can see ahead"
    )


def test_too_little_text_and_a_model_of_another_kind_are_refused(put, stackfit, fit):
    put("book.txt", LINE)
    assert stackfit("check", "data.train=book.txt", "data.next_token={}", status=2).says(
        "too few for a context of 64"
    )
    assert stackfit("generate", Path(fit().folder), status=2).says("does not continue text")
