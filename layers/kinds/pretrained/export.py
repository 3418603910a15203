"""A published encoder as an ONNX model of its own, by torch's exporter."""

import io
import logging
import warnings
from collections.abc import Mapping
from contextlib import redirect_stderr
from typing import Any

import onnx
import torch
from torch.export import Dim

from layers.errors import InputError
from layers.export.builder import Array
from layers.export.onnx_model import OPSETS
from layers.kinds.pretrained.library import summarize_error
from layers.kinds.pretrained.modules import build_blank_module, make_example_inputs
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape, is_ragged


def as_onnx(
    layer: PublishedEncoder, x: Shape, weights: Mapping[str, Array]
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Export a pretrained layer as ONNX operators.

    Their tensors are returned apart, as they may outgrow one message.
    """
    module, inputs = build_blank_module(layer, x), make_example_inputs(layer, x)
    # Not strictly, since a tensor that is tied to another is stored once.
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()}, strict=False)
    free_axes = dict.fromkeys((0, 1) if is_ragged(x) else (0,), Dim.DYNAMIC)
    shapes: Any = torch.export.ShapesCollection()
    for each in inputs:
        shapes[each] = free_axes
    logging.disable(logging.CRITICAL)
    try:
        # The exporter prints the graphs that fail.
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module.float().for_export(),
                inputs,
                dynamic_shapes=shapes,
                opset_version=OPSETS[""],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        problem = f"`{layer.model}` ({layer.card.config['model_type']}) cannot be written as ONNX"
        fix = "export the model as M.pt2, or use a model of another family"
        raise InputError(f"{problem}: {summarize_error(error.__cause__ or error)}", fix=fix) from None
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    initializers = program.model.graph.initializers
    tensors = {
        name: each.const_value.numpy() for name, each in initializers.items() if each.const_value is not None
    }
    initializers.clear()
    return program.model_proto, tensors
