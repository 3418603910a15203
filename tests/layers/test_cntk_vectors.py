"""Values and gradients that CNTK gave."""

import json

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from layers import Mode, RnnAttributes, build, scoped_mode
from layers.declarations import parse_layers
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.preference import preference
from layers.runtime.batch import Batch
from layers.runtime.heads import start_heads_at_priors
from layers.runtime.network import Network
from layers.wiring import wire

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4}
RUNNING = {
    "running_mean": "running_mean",
    "running_variance": "running_var",
    "running_count": "running_count",
}

precisions = pytest.mark.parametrize("dtype", TOLERANCES, ids=["float64", "float32"])


@pytest.fixture
def records(shared):
    def of_kind(kind):
        files = {
            path.stem: json.loads(path.read_text()) for path in sorted(shared.glob("vectors/cntk/*.json"))
        }
        found = {name: record for name, record in files.items() if record["kind"] == kind}
        assert found
        return found.items()

    return of_kind


def assert_matches(found, wanted, tolerance, title):
    wanted = torch.as_tensor(wanted, dtype=torch.float64)
    torch.testing.assert_close(
        found.detach().double().flatten(),
        wanted.flatten(),
        rtol=tolerance,
        atol=tolerance,
        msg=f"{title}: {{}}".format,
    )


def padded(sequences, dtype=torch.float64):
    return pad_sequence([torch.tensor(each, dtype=dtype) for each in sequences], batch_first=True)


@precisions
def test_batch_norm(records, engine, dtype):
    for name, record in records("batch_norm"):
        layer = {
            "type": "batch_norm",
            "spatial": record["spatial"],
            "epsilon": record["epsilon"],
            "time_constant": float(record["normalization_time_constant"]),
            "blend_time_constant": float(record["blend_time_constant"]),
        }
        network = build([layer], {"x": [None] * record["sequence"] + record["sample_shape"]}, engine, dtype)
        live = network.weights("batch_norm")
        start = {"weight": record["scale"], "bias": record["bias"]}
        start |= {ours: record["initial"][theirs] for theirs, ours in RUNNING.items()}
        network.load_weights("batch_norm", **start)
        for index, step in enumerate(record["steps"]):
            x = torch.tensor(step["x"], dtype=dtype, requires_grad=True)
            with scoped_mode(network, Mode(step["mode"])):
                y = network({"x": x})["batch_norm"]
            found = {"y": y} | {theirs: live[ours] for theirs, ours in RUNNING.items()}
            if "dy" in step:
                gradients = torch.autograd.grad(
                    y, (x, live["weight"], live["bias"]), y.new_tensor(step["dy"])
                )
                found |= zip(("dx", "dscale", "dbias"), gradients, strict=True)
            for key in step.keys() - {"mode", "x", "dy"}:
                assert_matches(found[key], step[key], TOLERANCES[dtype], f"{name}, step {index}, {key}")


@precisions
def test_rnn_stacks(records, engine, dtype):
    for name, record in records("rnn_stack"):
        options = {key: record[key] for key in ("hidden_size", "num_layers", "bidirectional", "axis")}
        layer = {"type": "rnn", "op": record["recurrent_op"], **options}
        network = build([layer], {"x": (None, record["input_dim"])}, engine, dtype)
        network.load_weights("rnn", flat=record["weights"])
        x = padded(record["x"], dtype).requires_grad_()
        with scoped_mode(network, Mode.TRAINING):
            y = network({"x": x}, {"x": [len(each) for each in record["x"]]})["rnn"]
        y.backward(padded(record["dy"], dtype))

        gradient = torch.cat([tensor.grad.flatten() for tensor in network.weights("rnn").values()])
        assert_matches(y, padded(record["y"]), TOLERANCES[dtype], f"{name}, y")
        assert_matches(x.grad, padded(record["dx"]), TOLERANCES[dtype], f"{name}, dx")
        assert_matches(gradient, record["dweights"], TOLERANCES[dtype], f"{name}, dweights")
        assert_matches(network.flat_weights("rnn"), record["weights"], TOLERANCES[dtype], f"{name}, weights")


def test_rnn_attribute_records(records):
    for case in (case for _, record in records("rnn_attributes") for case in record["cases"]):
        attributes = RnnAttributes(
            *(case[key] for key in ("recurrent_op", "hidden_size", "num_layers", "bidirectional", "axis"))
        )
        assert RnnAttributes.from_bytes(bytes.fromhex(case["hex"]), legacy=case["legacy"]) == attributes
        assert attributes.to_bytes(legacy=case["legacy"]).hex() == case["hex"]
        assert list(attributes.parameter_shape(case["input_dim"])) == case["parameter_shape"]


def test_precomputed_inputs(records, engine):
    for name, record in records("precompute"):
        x, lengths = padded(record["x"]), torch.tensor([len(each) for each in record["x"]])
        network = build(["standardize"], {"x": (None, x.shape[2])}, engine)
        network.precompute([({"x": x[part]}, {"x": lengths[part]}) for part in (slice(1), slice(1, None))])

        inv_std = torch.tensor(record["inv_std_dev"])
        varies = inv_std < 9e4  # CNTK multiplies a constant column by 1e5, and we by 0
        y = network({"x": x}, {"x": lengths})["standardize"]
        assert_matches(network.weights("standardize")["mean"], record["mean"], 1e-4, name)
        assert_matches(network.weights("standardize")["inv_std"], inv_std * varies, 1e-4, name)
        assert_matches(y, padded(record["normalized"]) * varies, 1e-4, name)


def test_precomputed_priors(records, engine):
    for name, record in records("precompute"):
        labels = torch.tensor([label for sequence in record["labels"] for label in sequence])
        target = Target("classes", tuple(map(str, range(record["num_classes"]))))
        network = Network(
            wire(parse_layers(["head"]), {"x": Input(shape=[1])}, {"y": target}, preference(engine))
        )
        network.precompute([Batch(len(labels), {"x": torch.zeros(len(labels), 1)}, targets={"y": labels})])
        start_heads_at_priors(network)

        seen = torch.tensor(record["prior"]) > 0  # an unseen class starts at a milder floor than CNTK's
        assert_matches(network.weights("head.output")["prior"], record["prior"], 1e-4, name)
        assert_matches(
            network.weights("head")["bias"][seen], torch.tensor(record["log_prior"])[seen], 1e-4, name
        )
