"""Random networks for the property tests. Options are drawn blindly, and wiring decides what stays."""

import math
from contextlib import suppress
from dataclasses import dataclass

from layers import InputError
from layers.declarations import parse_layers
from layers.kinds.activation.spec import Activation
from layers.kinds.boundary.spec import Input
from layers.preference import preference
from layers.wiring import wire

SHAPES = [
    (4,),
    (1,),
    (2, 4, 5),
    (4, 3, 3),
    (1, 5, 1),
    (3, 1, 1),
    (3, 4),
    (1, 2),
    (None, 4),
    (None, 1),
    (2, 2, 3, 2),
]
SWITCH = [False, True]
PAIR = [1, 2, 3, [1, 2], [3, 1]]
PADDING = ["same", 0, 1, [1, 0], [0, 1, 1, 0], [2, 0, 0, 2]]
SLIDING = {"kernel": PAIR, "stride": PAIR, "padding": [*PADDING, 3], "dilation": [1, 1, 2], "bias": SWITCH}
AXIS = [0, 1, 2, -1]

OPTIONS = {
    "activation": {"function": list(Activation.shorthands()), "a": [-1, 0, 2], "b": [-2, 0.5]},
    "add": {},
    "attention": {"heads": [1, 2, 4], "causal": SWITCH, "positions": SWITCH, "dropout": [0.3]},
    "batch_norm": {
        "spatial": SWITCH,
        "momentum": [0, 1],
        "blend": [0, 0.5, 1],
        "time_constant": [-1, 0, math.inf],
    },
    "block": {"repeat": [1, 2], "residual": SWITCH},
    "class_token": {},
    "column_conv2d": {"filters": [1, 2], "kernel": PAIR, "stride": PAIR, "bias": SWITCH},
    "concat": {"axis": AXIS},
    "conv1d": {"filters": [1, 4], "groups": [1, 2], **SLIDING, "kernel": [1, 2, 5], "stride": [1, 3]},
    "conv2d": {"filters": [1, 2, 4], "groups": [1, 2], **SLIDING},
    "conv_transpose2d": {
        "filters": [1, 2],
        "kernel": PAIR,
        "stride": PAIR,
        "padding": PADDING,
        "bias": SWITCH,
    },
    "copy": {},
    "dense": {"units": [1, 4], "groups": [1, 2], "bias": SWITCH},
    "depthwise_conv2d": {"multiplier": [1, 2], **SLIDING},
    "dropout": {"rate": [0, 0.3]},
    "fake_quantize": {"min": [-1, 1], "max": [0, 2], "emit": ["values", "codes"]},
    "flatten": {},
    "floor": {},
    "gain": {},
    "global_pool": {"kind": ["average", "max", "first", "last"]},
    "l2_norm": {"epsilon": [2]},
    "layer_norm": {"groups": [1, 2, 4]},
    "local_response_norm": {"region": ["across", "within"], "size": [1, 2, 9], "alpha": [0, 0.5]},
    "mel_spectrogram": {
        "rate": [100, 8000],
        "bands": [1, 3],
        "window": [2, 4, 9],
        "hop": [1, 3],
        "log": SWITCH,
    },
    "multiply": {},
    "window_scale": {},
    "periodic": {"frequencies": [1, 2], "size": [1, 2]},
    "permute": {"order": [[0], [1, 0], [1, 2, 0], [2, 0, 1], [0, 2, 1], [0, 1, 2], [3, 0, 1, 2]]},
    "piecewise_linear": {"bins": [1, 3], "size": [1, 2]},
    "pool2d": {
        "kind": ["max", "average", "l2"],
        "window": [*PAIR, 4],
        "stride": PAIR,
        "padding": PADDING,
        "rounding": ["floor", "ceil"],
        "count_padding": SWITCH,
    },
    "position": {"max_length": [1, 2, 9]},
    "relu": {},
    "reshape": {"shape": [[-1], [2, -1], [1, -1], [-1, 1, 1], [2, -1, 2], [1, 1, -1, 1]]},
    "resize": {"size": PAIR, "mode": ["half_pixel", "align_corners", "legacy"]},
    "rnn": {
        "op": ["lstm", "gru", "rnnReLU", "rnnTanh"],
        "hidden_size": [1, 2],
        "num_layers": [1, 2],
        "bidirectional": SWITCH,
        "axis": [-1, 2],
        "dropout": [0.3],
    },
    "robust_scale": {},
    "shared": {"layer": ["n1", "n2", "n3"]},
    "softmax": {"axis": AXIS, "beta": [-1, 0, 2]},
    "split": {"axis": AXIS, "sizes": [[1], [1, 1], [1, 2], [3, 1], [2, 2]]},
    "standardize": {},
    "subtract": {},
}


@dataclass
class Drawn:
    shape: tuple
    layers: list

    def graph(self, engine):
        return wire(
            parse_layers(self.layers), {"x": Input(shape=list(self.shape))}, prefer=preference(engine)
        )


def random_network(random, kinds, depth, shapes=SHAPES):
    """Up to `depth` layers of these kinds, with branches. The last is an output, and so is one other."""
    network, names = Drawn(random.choice(shapes), []), ["x"]
    for _ in range(5 * depth):
        layer = _random_layer(random, kinds) | {"name": f"n{len(names)}"}
        joined = [random.choice(names)] if layer["type"] in ("add", "multiply", "subtract", "concat") else []
        layer["from"] = [names[-1] if random.random() < 0.8 else random.choice(names), *joined]
        with suppress(InputError):
            Drawn(network.shape, [*network.layers, layer]).graph("torch")
            network.layers.append(layer)
            names.append(layer["name"])
        if len(names) > depth:
            break
    network.layers += [{"type": "output", "from": name} for name in (names[-1], random.choice(names))]
    return network


def _random_layer(random, kinds):
    kind = random.choice(kinds)
    layer = {"type": kind} | {
        name: random.choice(values) for name, values in OPTIONS[kind].items() if random.random() < 0.7
    }
    if kind == "block":
        layer["layers"] = [
            _random_layer(random, [each for each in kinds if each != "block"]) for _ in range(2)
        ]
    if random.random() < 0.1:
        layer |= random.choice([{"frozen": True}, {"engine": "reference"}, {"engine": "torch"}])
    return layer
