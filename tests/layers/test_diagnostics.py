import logging

import pytest
import torch

from layers import Layer, build
from layers.errors import NonFiniteError
from layers.runtime.engines import engine as kernel_for

SEQUENCES, LENGTHS = {"x": torch.ones(2, 3, 2)}, {"x": [3, 1]}


@pytest.fixture
def traced(caplog):
    def lines(level):
        network = build(["square"], {"x": (2,)})
        network.environment.trace_level = level
        with caplog.at_level(logging.INFO, "layers.trace"):
            for _ in range(2):
                network({"x": torch.tensor([[1.0, -3.0]], requires_grad=True)})["square"].sum().backward()
        return [message for message in caplog.messages if message.startswith("square")]

    return lines


def test_level_0_is_silent(traced):
    assert traced(0) == []


def test_level_1_logs_shapes_once(traced):
    assert traced(1) == ["square (activation): (2,) -> (2,)"]


def test_level_1000_summarises_outputs_and_gradients_on_every_pass(traced):
    assert traced(1000)[1:] == 2 * [
        "square (activation) output (1, 2): sum of |x| 10, mean 5, min 1, max 9",
        "square (activation) gradient (1, 2): sum of |x| 2, mean 1, min 1, max 1",
    ]


def test_level_1000000_logs_the_values(traced):
    assert traced(1_000_000)[1] == "square (activation) output (1, 2): [[1.0, 9.0]]"


@pytest.fixture
def centring(forget_plugins):
    """A network with a user's layer that subtracts a mean over time, careless of padding or not."""

    class Centre(Layer, kind="centre"):
        careful: bool

        def output_shape(self, x):
            return x

        def spans_time(self, x):
            return True

    @kernel_for(Centre, "torch")
    def centre(call, x):
        if not call.layer.careful:
            return x - x.mean(1, keepdim=True)
        return x - call.fill_gaps(x).sum(1, keepdim=True) / call.steps.lengths[:, None, None]

    def network(careful):
        made = build(["relu", {"type": "centre", "careful": careful}, "tanh"], {"x": (None, 2)})
        made.environment.track_gap_nans = True
        return made

    return network


def test_a_layer_that_leaks_padding_is_named(centring):
    with pytest.raises(
        NonFiniteError, match=r"^centre \(centre\) made a NaN, or let padding into a real step"
    ):
        centring(careful=False)(SEQUENCES, LENGTHS)


def test_a_careful_layer_leaves_nan_in_the_gaps_alone(centring):
    y = centring(careful=True)(SEQUENCES, LENGTHS)["tanh"]
    assert y[..., 0].isnan().tolist() == [[False, False, False], [False, True, True]]


def test_the_first_layer_to_make_a_nan_is_named(engine):
    network = build([{"type": "linear", "a": -1}, "sqrt", "tanh"], {"x": (None, 2)}, engine)
    network.environment.track_gap_nans = True
    with pytest.raises(NonFiniteError, match=r"^sqrt "):
        network(SEQUENCES, LENGTHS)
