from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.convolution.spec import Conv1d, ConvTranspose2d, ImageConvolution
from layers.runtime.engines import Call, engine


def correlate(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    """Convolve the already padded `x`, by summing one matrix product for each position in the filter."""
    groups = x.shape[1] // weight.shape[1]
    x, weight = x.unflatten(1, (groups, -1)), weight.unflatten(0, (groups, -1))
    (height, width), (rows, columns) = x.shape[-2:], weight.shape[-2:]
    y = x.new_zeros(())
    for i, j in product(range(rows), range(columns)):
        down = slice(i * dilation[0], height - (rows - 1 - i) * dilation[0], stride[0])
        across = slice(j * dilation[1], width - (columns - 1 - j) * dilation[1], stride[1])
        y = y + torch.einsum("ngchw,gfc->ngfhw", x[..., down, across], weight[..., i, j])
    return y.flatten(1, 2) if bias is None else y.flatten(1, 2) + bias[:, None, None]


@engine(ImageConvolution, "reference")
def conv2d_reference(
    call: Call[ImageConvolution], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    layer = call.layer
    vertical, horizontal = layer.sides
    return correlate(F.pad(x, (*horizontal, *vertical)), weight, bias, layer.stride, layer.dilation)


@engine(ImageConvolution, "torch", "cudnn")
def conv2d_torch(
    call: Call[ImageConvolution], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    layer = call.layer
    (top, bottom), (left, right) = layer.sides
    if (top, left) != (bottom, right):  # torch pads both sides alike
        x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
    return F.conv2d(x, weight, bias, layer.stride, (top, left), layer.dilation, x.shape[1] // weight.shape[1])


def _trimmed(layer: ConvTranspose2d, y: Tensor) -> Tensor:
    (top, bottom), (left, right) = layer.sides
    return F.pad(y, (-left, -right, -top, -bottom)) if top or bottom or left or right else y


@engine(ConvTranspose2d, "reference")
def conv_transpose2d_reference(
    call: Call[ConvTranspose2d], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    """An ordinary convolution with flipped filters, over the input with zeros between and around its pixels."""
    (down, across), (rows, columns) = call.layer.stride, call.layer.kernel
    spread = F.pad(x[:, :, :, None, :, None], (0, across - 1, 0, 0, 0, down - 1)).flatten(4).flatten(2, 3)
    padded = F.pad(spread, (columns - 1, columns - across, rows - 1, rows - down))
    return _trimmed(call.layer, correlate(padded, weight.transpose(0, 1).flip(2, 3), bias, (1, 1), (1, 1)))


@engine(ConvTranspose2d, "torch", "cudnn")
def conv_transpose2d_torch(
    call: Call[ConvTranspose2d], x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    return _trimmed(call.layer, F.conv_transpose2d(x, weight, bias, call.layer.stride))


def _as_image(call: Call[Conv1d], x: Tensor) -> Tensor:
    """Turn `(batch, time, features)` into a padded image one pixel high, wide enough for at least one window."""
    before, after = call.layer.sides
    if call.steps is not None and torch.compiler.is_exporting():  # room for two windows, whatever the width
        after += call.layer.span + call.layer.stride
    else:
        after = max(after, call.layer.span - before - x.shape[1])
    return F.pad(call.fill_gaps(x), (0, 0, before, after)).unsqueeze(1).permute(0, 3, 1, 2)


@engine(Conv1d, "reference")
def conv1d_reference(call: Call[Conv1d], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    layer = call.layer
    y = correlate(_as_image(call, x), weight.unsqueeze(2), bias, (1, layer.stride), (1, layer.dilation))
    return y.squeeze(2).mT


@engine(Conv1d, "torch", "cudnn")
def conv1d_torch(call: Call[Conv1d], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    layer = call.layer
    y = F.conv2d(
        _as_image(call, x), weight.unsqueeze(2), bias, (1, layer.stride), 0, (1, layer.dilation), layer.groups
    )
    return y.squeeze(2).mT
