"""Outputs that Arm NN's reference backend gave, with each descriptor put into our options."""

import json

import torch

from layers import build


def tensor(record):
    return torch.tensor(record["values"]).reshape(record["shape"])


def without_batch(rows):
    return [row[1:] for row in rows]


def sliding(d):
    sides = [d[f"pad_{side}"] for side in ("top", "bottom", "left", "right")]
    return {"padding": sides, "stride": [d["stride_y"], d["stride_x"]] if d["stride_x"] else None}


def translated(kind, d, weights):
    """Our layer and its weights."""
    match kind:
        case "activation" | "floor":
            return {"type": kind, **d}, {}
        case "addition" | "multiplication":
            return {"type": "add" if kind == "addition" else "multiply"}, {}
        case "constant":
            return {"type": kind, "value": weights["value"][0].tolist()}, {}
        case "batch_normalization":
            names = {"gamma": "weight", "beta": "bias", "mean": "running_mean", "variance": "running_var"}
            return {"type": "batch_norm", "epsilon": d["eps"]}, {names[k]: v for k, v in weights.items()}
        case "fully_connected":
            weight = weights["weight"] if d["transpose_weight_matrix"] else weights["weight"].T
            return {"type": "dense", "units": len(weight), "bias": d["bias_enabled"]}, weights | {
                "weight": weight
            }
        case "convolution2d" | "depthwise_convolution2d":
            weight = weights["weight"]
            shared = {"kernel": list(weight.shape[2:]), "bias": d["bias_enabled"], **sliding(d)}
            if kind == "convolution2d":
                return {"type": "conv2d", "filters": len(weight), **shared}, weights
            by_channel = weight.transpose(0, 1).flatten(0, 1).unsqueeze(1)
            return {"type": "depthwise_conv2d", "multiplier": len(weight), **shared}, weights | {
                "weight": by_channel
            }
        case "pooling2d":
            return {
                "type": "pool2d",
                "kind": d["pool_type"],
                "window": [d["pool_height"], d["pool_width"]],
                "rounding": "ceil" if d["output_shape_rounding"] == "ceiling" else "floor",
                "count_padding": d["padding_method"] == "ignore_value",
                **sliding(d),
            }, {}
        case "normalization":
            factors = {name: d[name] for name in ("alpha", "beta", "k")}
            return {
                "type": "local_response_norm",
                "region": d["norm_channel_type"],
                "size": d["norm_size"],
                **factors,
            }, {}
        case "l2_normalization":
            return {"type": "l2_norm", "epsilon": d["eps"]}, {}
        case "softmax":
            return {"type": kind, "beta": d["beta"], "axis": d["axis"] - (d["axis"] > 0)}, {}
        case "fake_quantization":
            return {"type": "fake_quantize", "emit": "codes", **d}, {}
        case "resize_bilinear":
            mode = (
                "align_corners"
                if d["align_corners"]
                else "half_pixel"
                if d["half_pixel_centers"]
                else "legacy"
            )
            return {"type": "resize", "size": [d["target_height"], d["target_width"]], "mode": mode}, {}
        case "permute":  # Arm NN says where each axis goes; we say where each comes from
            return {"type": kind, "order": torch.tensor(d["dim_mappings"][1:]).argsort().tolist()}, {}
        case "reshape":
            return {"type": kind, "shape": d["target_shape"][1:]}, {}
        case "merger":
            return {"type": "concat", "origins": without_batch(d["view_origins"])}, {}
        case "splitter":
            origins, shapes = without_batch(d["view_origins"]), without_batch(d["view_sizes"])
            return {"type": "split", "origins": origins, "shapes": shapes}, {}
    raise AssertionError(f"no translation for {kind}")


def outputs_of(case, engine):
    inputs = {f"x{index}": tensor(record) for index, record in enumerate(case["inputs"])}
    if case["layer"] == "fully_connected":
        inputs = {name: x.flatten(1) for name, x in inputs.items()}
    stored = {name: tensor(record) for name, record in case["weights"].items()}
    layer, weights = translated(case["layer"], case["descriptor"], stored)
    parts = [f"it.{index}" for index in range(len(case["outputs"]))] if layer["type"] == "split" else ["it"]
    network = build(
        [layer | {"name": "it", "from": list(inputs)}, *({"type": "output", "from": part} for part in parts)],
        {name: x.shape[1:] for name, x in inputs.items()},
        engine,
    )
    if weights:
        network.load_weights("it", **weights)
    return list(network(inputs).values())


def test_every_case_matches(shared, engine):
    cases = json.loads((shared / "vectors/armnn/layers.json").read_text())
    found = {case["name"]: outputs_of(case, engine) for case in cases}
    wanted = {case["name"]: [tensor(record) for record in case["outputs"]] for case in cases}
    assert len(found) >= 52
    torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5)
