"""A published encoder as an ONNX model of its own, by torch's exporter."""

import logging
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch.export import Dim

from layers.errors import InputError
from layers.export.builder import Array
from layers.export.onnx_model import OPSETS
from layers.kinds.pretrained.modules import blank_module, example_inputs
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape, is_ragged


def as_onnx(layer: PublishedEncoder, x: Shape, weights: Mapping[str, Array]) -> onnx.ModelProto:
    module, inputs = blank_module(layer, x), example_inputs(x)
    # Not strictly, since a tensor that is tied to another is stored once.
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()}, strict=False)
    free_axes = dict.fromkeys((0, 1) if is_ragged(x) else (0,), Dim.DYNAMIC)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                inputs,
                dynamic_shapes=[free_axes] * len(inputs),
                opset_version=OPSETS[""],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        problem = f"`{layer.model}` cannot be written as ONNX: {str(error.__cause__).splitlines()[0][:160]}"
        raise InputError(problem, fix="export the model as M.pt2") from None
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model
