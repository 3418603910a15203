"""What holds for any network that wiring accepts."""

import pytest
import torch
from hypothesis import given, note, settings
from hypothesis import strategies as st

from layers import Mode, scoped_mode
from layers.base import KINDS
from layers.runtime.network import Network
from tests.layers.drawing import OPTIONS, SHAPES, random_network

IMAGES = [shape for shape in SHAPES if len(shape) == 3]
MIXES = {
    "arrangement": (
        ["permute"] * 4 + ["reshape", "reshape", "flatten", "relu", "add", "multiply", "concat", "copy"],
        IMAGES,
    ),
    "images": (
        ["conv2d", "batch_norm", "relu", "pool2d", "shared"] * 3
        + [
            "depthwise_conv2d",
            "add",
            "concat",
            "split",
            "permute",
            "block",
            "dropout",
            "global_pool",
            "layer_norm",
        ],
        IMAGES,
    ),
    "sequences": (
        ["dense", "batch_norm", "relu", "shared"] * 2
        + ["conv1d", "rnn", "attention", "position", "class_token", "add", "concat", "block", "global_pool"],
        [shape for shape in SHAPES if len(shape) < 3],
    ),
}
LENGTHS = [[3], [1], [0], [0, 0], [4, 0, 1], [2, 2]]

randoms = st.randoms(use_true_random=True)


def fed(shape, lengths, dtype):
    """An input that asks for its gradient, and the arguments that feed it."""
    x = torch.randn(len(lengths), *(size or max(lengths) for size in shape), dtype=dtype, requires_grad=True)
    return x, ({"x": x}, {"x": lengths} if None in shape else None)


def gradients(outputs, leaves):
    total = sum((y * torch.randn(y.shape)).sum() for y in outputs.values())
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    return torch.autograd.grad(total, leaves, materialize_grads=True)


def history(drawn, engine):
    """All that can be seen of a network over two training batches and an inferring one."""
    torch.manual_seed(0)
    network, seen = Network(drawn.graph(engine), torch.float64), []
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    for mode in (Mode.TRAINING, Mode.TRAINING, Mode.INFERRING):
        x, arguments = fed(drawn.shape, [5, 2, 3], torch.float64)
        with scoped_mode(network, mode):
            outputs = network(*arguments)
        seen.append([x, dict(outputs), gradients(outputs, [x, *network.parameters()]), network.snapshot()])
    return seen


@pytest.mark.parametrize(("kinds", "shapes"), MIXES.values(), ids=MIXES)
@settings(max_examples=60)
@given(random=randoms)
def test_no_pass_changes_outputs_gradients_or_stored_tensors(kinds, shapes, random):
    drawn = random_network(random, kinds, depth=7, shapes=shapes)
    note(drawn)
    torch.testing.assert_close(history(drawn, "tuned"), history(drawn, "torch"), rtol=1e-6, atol=1e-6)


def test_options_are_drawn_for_every_kind_that_reads_numbers():
    undrawn = {name for name, kind in KINDS.items() if KINDS.is_built_in(kind)} - OPTIONS.keys()
    with_company = {"embedding", "features", "head", "ensemble", "module", "pretrained", "window"}
    with_company |= {"column_effects", "forecast_head", "pretrained_forecast", "decoder"}
    assert undrawn == {"input", "output", "constant", *with_company}


@pytest.mark.parametrize("engine", ["reference", "torch", "tuned"])
@settings(max_examples=150)
@given(random=randoms)
def test_whatever_wiring_accepts_runs_and_gives_the_declared_shapes(engine, random):
    drawn = random_network(random, list(OPTIONS), depth=4)
    lengths, is_mixed = random.choice(LENGTHS), random.random() < 0.4
    note((drawn, lengths, is_mixed))
    network = Network(drawn.graph(engine))
    network.precompute([fed(drawn.shape, each, torch.float32)[1] for each in ([9, 8], lengths)])
    for mode in (Mode.TRAINING, Mode.TRAINING, Mode.INFERRING):
        x, arguments = fed(drawn.shape, lengths, torch.float32)
        with scoped_mode(network, mode), torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            outputs = network(*arguments)
        for name, y in outputs.items():
            declared = [
                size or found for size, found in zip(network.graph[name].shape, y.shape[1:], strict=True)
            ]
            assert list(y.shape) == [len(lengths), *declared]
        assert gradients(outputs, [x, *network.parameters()])[0].shape == x.shape
