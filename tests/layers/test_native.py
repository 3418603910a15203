import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from layers import Mode, build, scoped_mode
from layers.native import compiler
from layers.passes.pipeline import fused
from layers.runtime.parity import compare_program
from tests.layers.cases import CASES

FUSABLE = ["batch_norm", "relu", "silu", "tanh", {"type": "dropout", "rate": 0.3}]
PARTS = [
    *FUSABLE,
    "gain",
    {"type": "dense", "units": 6},
    {"type": "dense", "units": 6, "groups": 2, "frozen": True},
]


def test_programs_agree_with_the_reference_on_every_example():
    compared = {str(case): compare_program(case.graph("native")) for case in CASES if case.shapes}
    assert sum(each is not None for each in compared.values()) > 40
    assert [name for name, each in compared.items() if each and not each.agrees] == []


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=6), st.booleans())
def test_any_stack_with_branches_and_shared_weights_agrees(body, is_residual):
    layers = [
        {"type": "periodic", "frequencies": 2, "size": 2},
        {"type": "dense", "name": "first", "units": 6},
        {"type": "block", "name": "body", "layers": body, "residual": is_residual},
        {"type": "shared", "name": "again", "layer": "first", "from": "body"},
        {"type": "concat", "from": ["again", "first", "first"]},
    ]
    assert compare_program(build(layers, {"x": (3,)}, engine="native").graph).agrees


def test_batch_norm_takes_in_the_activation_and_the_dropout():
    graph = build([{"type": "dense", "units": 3}, "batch_norm", "relu", "dropout", "tanh"], {"x": (2,)}).graph
    assert [(node.name, [each.name for each in node.fused]) for node in fused(graph)][2:] == [
        ("batch_norm", ["relu", "dropout"]),
        ("tanh", []),
    ]


@pytest.mark.parametrize("op", ["lstm", "gru", "rnnTanh"])
def test_a_recurrent_stack_gives_the_same_bits_on_one_thread_and_on_two(op):
    network = build(
        [{"type": "rnn", "op": op, "hidden_size": 9, "bidirectional": True}], {"x": (None, 3)}, "native"
    )
    assert network.engines["rnn"].engine == "native"
    x, results = torch.randn(4, 7, 3, requires_grad=True), []
    for network.environment.threads in (1, 2):
        with scoped_mode(network, Mode.TRAINING):
            y = network({"x": x}, {"x": [7, 0, 3, 5]})["rnn"]
        for _ in range(2):  # a second backward pass must find the same
            results.append(
                [y, *torch.autograd.grad(y.square().sum(), [x, *network.parameters()], retain_graph=True)]
            )
    torch.testing.assert_close(results[1:], results[:-1], atol=0, rtol=0)


def test_the_functions_match_numpy_and_pass_nan_on():
    x = np.float32([*np.linspace(-30, 30, 2001), np.nan])
    np.testing.assert_allclose(list(map(compiler.exp, x)), np.exp(x.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(list(map(compiler.tanh, x)), np.tanh(x), atol=1e-6)
    turned = 2 * np.pi * x.astype(float)
    np.testing.assert_allclose(
        list(map(compiler.sin_cos, x)), np.c_[np.sin(turned), np.cos(turned)], atol=2e-6
    )
