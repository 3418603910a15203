import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.column_convolution.spec import ColumnConv2d
from layers.kinds.convolution.engines import correlate
from layers.runtime.engines import Call, engine


def _as_picture(call: Call[ColumnConv2d], x: Tensor) -> Tensor:
    """Turn `(batch, time, features)` into a padded `(batch, channels, time, rows)`, channels last in memory."""
    vertical, (before, after) = call.layer.sides
    if call.steps is not None and torch.compiler.is_exporting():  # room for two windows, whatever the width
        after += call.layer.stride[1]
    columns = torch.unflatten(call.fill_gaps(x), 2, (-1, call.layer.channels or 1))
    return F.pad(columns, (0, 0, *vertical, before, after)).permute(0, 3, 1, 2)


def _as_columns(picture: Tensor) -> Tensor:
    return picture.permute(0, 2, 3, 1).flatten(2)


@engine(ColumnConv2d, "reference")
def column_conv2d_reference(
    call: Call[ColumnConv2d], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    return _as_columns(correlate(_as_picture(call, x), weight.mT, bias, call.layer.stride[::-1], (1, 1)))


@engine(ColumnConv2d, "torch", "cudnn")
def column_conv2d_torch(
    call: Call[ColumnConv2d], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    return _as_columns(F.conv2d(_as_picture(call, x), weight.mT, bias, call.layer.stride[::-1]))
