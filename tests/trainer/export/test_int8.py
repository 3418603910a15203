from pathlib import Path

import numpy as np
import onnx
import polars as pl
from onnx import numpy_helper

from trainer.export.real_rows import RealRows

WIDE = ({"type": "dense", "units": 128}, "relu", {"type": "dense", "units": 128}, "relu", "head")


def activation_grids(exported):
    graph = onnx.load(exported.path).graph
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    return [(float(tensors[node.input[1]]), int(tensors[node.input[2]])) for node in nodes]


def gap(one, other, feed):
    return np.abs(one(feed)["label.probabilities"] - other(feed)["label.probabilities"]).max()


def test_a_convolutional_model_shrinks_to_a_third_and_answers_alike(train, export):
    image = np.random.default_rng(0).integers(256, size=(60, 1, 8, 8), dtype=np.uint8)
    np.savez("train.npz", image=image, label=np.arange(60) % 3)
    convolution = {"type": "conv2d", "filters": 32}
    train(
        {"train": "train.npz"},
        convolution,
        "batch_norm",
        "relu",
        convolution,
        "pool2d",
        "relu",
        "flatten",
        *WIDE,
    )
    full, small = export(), export("--int8")
    assert small.path.stat().st_size < full.path.stat().st_size / 3
    assert gap(full, small, {"image": image}) < 0.01
    assert small.outcome.says(r"(?s)validation rows.*bytes +samples/s.*float +label +\d.*int8 +label +\d")
    assert small.metadata.items() >= full.metadata.items()


def test_embeddings_and_recurrences_are_stored_as_bytes(train, export):
    words = np.random.default_rng(0).integers(50, size=(60, 6)).astype(str).tolist()
    pl.DataFrame({"words": words, "label": ["a", "b"] * 30}).write_ndjson("train.jsonl")
    layers = [{"type": "embedding", "size": 64}, {"type": "rnn", "hidden_size": 64}, "global_pool", "head"]
    train({"train": "train.jsonl", "types": {"words": "tokens"}}, *layers)
    full, small = export(), export("--int8")
    assert small.path.stat().st_size < full.path.stat().st_size / 3
    assert gap(full, small, {"words": words, "words.lengths": [6, 2] * 30}) < 0.01


def test_a_fake_quantize_layer_decides_its_range(put, sample, train, export):
    put("train.csv", sample())
    train({"train": "train.csv"}, {"type": "fake_quantize", "min": -1, "max": 4}, *WIDE)
    full, small = export(), export("--int8")
    assert (np.float32(5 / 255), 51) in activation_grids(small)
    assert gap(full, small, sample().to_dict(as_series=False)) < 0.01


def test_raw_columns_are_never_quantised(put, sample, train, export):
    put("train.csv", sample().drop("region"))
    train(
        {"train": "train.csv"}, {"type": "input", "name": "numbers", "standardize": False}, *WIDE[:2], "head"
    )
    ((_, zero),) = activation_grids(export("--int8"))
    assert zero == 0  # that of the ReLU


def test_calibration_uses_only_rows_that_were_trained_on(put, sample, train):
    put("train.csv", sample(80))
    put("test.csv", sample(20, seed=1))
    model = train({"train": "train.csv", "test": "test.csv", "validation": 0.25}, "head")
    calibration = RealRows(model, None).draw_for_calibrating().column("x")
    assert len(calibration) == 60
    assert set(calibration) < set(sample(80)["x"])


def test_without_the_training_file_a_float_export_works_and_int8_needs_data(
    stackfit, put, sample, train, export
):
    put("train.csv", sample())
    train({"train": "train.csv"}, *WIDE)
    Path("train.csv").unlink()
    assert export().outcome.says("On 9 made-up rows")
    assert stackfit("export", "run", "--int8", "--out", "m.onnx", status=2).says("(?s)are lost.*--data")
    assert not Path("m.onnx").exists()
    assert export("--int8", "--data", put("new.csv", sample(30))).outcome.says(r"int8 +label +\d")
    assert export("--int8", "--data", put("bare.csv", sample(targets=()))).outcome.says(
        "no rows with targets"
    )
