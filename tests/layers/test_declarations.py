import json

import pytest

from layers import InputError, Layer, RnnAttributes
from layers.declarations import parse_layers
from tests.layers.cases import CASES


def test_every_example_survives_serialising():
    for case in CASES:
        layers = parse_layers([{"type": case.kind.type_name, **case.options}])
        assert parse_layers(json.loads(json.dumps([layers[0].to_dict()]))) == layers


def test_a_clone_has_the_changes_and_is_checked_again():
    (layer,) = parse_layers([{"type": "conv2d", "filters": 4, "from": "x"}])
    wider = layer.clone(kernel=5)
    assert (wider.kernel, wider.filters, wider.sources, layer.kernel) == ([5, 5], 4, ["x"], [3, 3])
    with pytest.raises(InputError, match="`filters` cannot be 0"):
        layer.clone(filters=0)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("rleu", "did you mean `relu`"),
        ({"units": 3}, "has no `type`"),
        ("dense", "`units` is missing"),
        ({"type": "dense", "units": 2, "bais": False}, "did you mean `bias`"),
        ({"type": "dense", "units": True}, "`units` cannot be True"),
        ({"type": "relu", "name": "a.b"}, "cannot name a layer"),
        ({"type": "rnn", "hidden_size": 2, "op": "LSTM"}, "`lstm`, `gru`, `rnnReLU`, `rnnTanh`"),
        ({"type": "pool2d", "padding": 2}, "only padding"),
        ({"type": "batch_norm", "momentum": 0.5, "time_constant": 9}, "has both"),
        ({"type": "bounded_relu", "a": -1}, "upper bound"),
        ({"type": "block", "layers": []}, "one or more layers"),
    ],
)
def test_a_mistake_is_explained(layer, message):
    with pytest.raises(InputError, match=message):
        parse_layers([layer])


@pytest.mark.parametrize(
    ("written", "keys"), [("unit", [(0, "unit")]), ("bais", [(0, "units"), (0, "bais")])]
)
def test_a_misspelt_option_is_not_also_reported_as_missing(written, keys):
    with pytest.raises(InputError) as caught:
        parse_layers([{"type": "dense", written: 3}])
    assert [mistake.key for mistake in caught.value.mistakes] == keys


def test_all_mistakes_are_reported_under_their_keys():
    with pytest.raises(InputError) as caught:
        parse_layers(["dense", "relu", {"type": "block", "layers": ["relu", "nope"]}])
    assert [mistake.key for mistake in caught.value.mistakes] == [(0, "units"), (2, "layers", 1, "type")]


@pytest.mark.parametrize("name", ["dense", "relu"])
def test_a_built_in_type_cannot_be_taken(forget_plugins, name):
    with pytest.raises(InputError, match=f"`{name}` is built in"):

        class Mine(Layer, kind=name): ...


@pytest.mark.parametrize("arguments", [("elman", 2), ("gru", 0), ("gru", 2, 0), ("gru", 2, 1, False, 1)])
def test_rnn_attributes_are_validated(arguments):
    with pytest.raises(InputError):
        RnnAttributes(*arguments)


def test_a_cut_rnn_record_is_refused():
    record = RnnAttributes("gru", 2).to_bytes()
    for end in range(len(record)):
        with pytest.raises(InputError):
            RnnAttributes.from_bytes(record[:end])
