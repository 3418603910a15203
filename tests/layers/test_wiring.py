import re

import pytest
import torch

from layers import InputError, build

VECTOR, IMAGE, SEQUENCE = {"x": (4,)}, {"x": (2, 4, 4)}, {"x": (None, 4)}
DENSE = {"type": "dense", "units": 3}


def test_a_layer_can_read_one_that_is_written_later():
    layers = [{"type": "square", "from": "linear"}, {"type": "linear", "b": 1, "from": "x"}]
    network = build([*layers, {"type": "output", "from": "square"}], {"x": (1,)})
    assert network({"x": torch.tensor([[2.0]])})["output"] == 9


@pytest.mark.parametrize(
    ("layers", "inputs", "message"),
    [
        (
            ["relu", DENSE],
            IMAGE,
            "dense (dense): needs a vector or a sequence of vectors; got (2, 4, 4) from `relu`",
        ),
        ([DENSE, {"type": "add", "from": ["x", "dense"]}], VECTOR, "(4,) from `x` and (3,) from `dense`"),
        ([DENSE, {"type": "relu", "from": "dens"}], VECTOR, "did you mean `dense`?"),
        ([{"type": "relu", "from": "tanh"}, "tanh"], VECTOR, "cycle: relu -> tanh -> relu"),
        (["add"], VECTOR, "takes 2 or more inputs, not 1"),
        (["relu"], VECTOR | {"y": (4,)}, "add `from:` with one of `x`, `y`"),
        ([DENSE | {"name": "a"}] * 2, VECTOR, "two layers are named `a`"),
        ([{"type": "output", "id": 1}] * 2, VECTOR, "`output` already has the id `1`"),
        ([{"type": "input", "shape": 1, "id": 0}] * 2, {}, "`input` already has the id `0`"),
        ([{"type": "pool2d", "window": 5}], IMAGE, "a window of 5 does not fit in 4"),
        ([{"type": "reshape", "shape": [3, -1]}], VECTOR, "cannot arrange 4 values"),
        ([{"type": "split", "sizes": [1, 1]}], VECTOR, "add up to 2"),
        ([{"type": "concat", "from": ["x", "x"], "origins": [[0], [3]]}], VECTOR, "overlap"),
        (["flatten"], SEQUENCE, "cannot take a sequence of varying length"),
        (
            [{"type": "conv1d", "filters": 4, "stride": 2}, {"type": "add", "from": ["x", "conv1d"]}],
            SEQUENCE,
            "lengths can differ",
        ),
        (
            [{"type": "input", "name": "s", "shape": [None, 2], "aligned_with": "x"}],
            VECTOR,
            "`x` is no sequence of varying length",
        ),
        (["embedding"], VECTOR, "needs category codes"),
        ([{"type": "input", "shape": 1, "levels": 3}, DENSE], {}, "needs numbers"),
        (["head"], VECTOR, "has no target"),
    ],
)
def test_a_mistake_is_explained(layers, inputs, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build(layers, inputs)


def test_independent_mistakes_are_all_reported_and_their_consequences_are_not():
    with pytest.raises(InputError) as caught:
        build([DENSE, "pool2d", {"type": "softmax", "axis": 3, "from": "x"}], IMAGE)
    assert [mistake.key for mistake in caught.value.mistakes] == [(0,), (2, "axis")]
