"""Degenerate options and values."""

import pytest
import torch

from layers import Mode, build, scoped_mode
from layers.kinds.boundary.spec import Loss
from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.network import Network
from layers.runtime.parity import compare_layers, draw_batch
from tests.layers.cases import CASES


def test_a_vocabulary_of_only_the_unknown_token_still_gives_features(engine):
    network = build([{"type": "input", "shape": [None], "levels": 1}, "embedding"], engine=engine)
    assert network({"input": [[0, 0]]})["embedding"].shape == (1, 2, 16)


def test_a_range_that_ends_at_zero_gives_zero_the_top_code():
    assert {FakeQuantize(max=0.0).grid(min=-step / 97)[1] for step in range(1, 500)} == {255}


def test_a_gradient_that_should_vanish_is_not_failed_for_its_rounding():
    network = build(["l2_norm"], {"x": (1,)})
    (comparison,) = compare_layers(network.graph, network.dtype, network.device)
    assert comparison.agrees


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weights", ["balanced", {"a": 2.0}])
def test_both_forms_of_class_weights_are_serialised_quietly(weights):
    assert Loss.parse({"class_weights": weights}).to_dict()["class_weights"] == weights


@pytest.mark.parametrize("case", [case for case in CASES if case.kind.type_name == "rnn"], ids=str)
def test_recurrent_layers_keep_close_to_float32_under_autocast(engine, case):
    network = Network(case.graph(engine))

    def run(mixed):
        torch.manual_seed(0)
        with scoped_mode(network, Mode.TRAINING), torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            y = network.run(draw_batch(network))["it"].float()
        return y, torch.autograd.grad(y.mean(), list(network.parameters()))

    torch.testing.assert_close(run(mixed=True), run(mixed=False), atol=0.05, rtol=0.05)


def test_positions_past_the_last_vector_take_that_one(engine):
    network = build([{"type": "position", "max_length": 2}], {"x": (None, 1)}, engine)
    network.load_weights("position", weight=[[10], [20]])
    assert network({"x": torch.ones(1, 4, 1)})["position"].flatten().tolist() == [11, 21, 21, 21]


def test_a_class_token_comes_first_in_each_sequence_that_has_steps(engine):
    network = build(["class_token", {"type": "global_pool", "kind": "first"}], {"x": (None, 1)}, engine)
    network.load_weights("class_token", token=[7])
    pooled = network({"x": torch.ones(3, 2, 1)}, {"x": torch.tensor([2, 0, 1])})["global_pool"]
    assert pooled.flatten().tolist() == [7, 0, 7]


def test_attention_drops_weights_only_while_training(engine):
    plain, dropping = (
        build([{"type": "attention", "dropout": rate}], {"x": (5, 4)}, engine) for rate in (0, 0.5)
    )
    dropping.restore(plain.snapshot())
    feed = {"x": torch.randn(2, 5, 4)}
    assert torch.equal(dropping(feed)["attention"], plain(feed)["attention"])
    with scoped_mode(dropping, Mode.TRAINING):
        assert not torch.allclose(dropping(feed)["attention"], plain(feed)["attention"])


def test_a_causal_convolution_reads_no_later_step(engine):
    network = build(
        [{"type": "conv1d", "filters": 2, "dilation": 2, "padding": "causal"}], {"x": (None, 3)}, engine
    )
    x = torch.randn(1, 8, 3)
    torch.testing.assert_close(network({"x": x})["conv1d"][:, :5], network({"x": x[:, :5]})["conv1d"])
