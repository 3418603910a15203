"""Running a published model's dense layers through oneDNN.

On a CPU, torch multiplies float32 matrices with MKL, which on AMD's processors is half as fast as oneDNN. Torch gives
oneDNN its convolutions, and a convolution of 1 x 1 is a dense layer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

IMAGES = 16
"""The rows are dealt into this many images, since torch keeps smaller batches from oneDNN.

Padding them to a multiple also bounds the number of shapes, for each of which oneDNN compiles a kernel.
"""
LEAST_ROWS = 64
LEAST_WIDTH = 128


class ConvolvingLinear(nn.Linear):
    """`nn.Linear`, computed as a convolution for large float32 batches on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        is_plain = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu")
        if is_plain or not input.is_cpu or input.dtype != torch.float32 or input[..., 0].numel() < LEAST_ROWS:
            return super().forward(input)
        rows = input.reshape(-1, self.in_features)
        padded = F.pad(rows, (0, 0, 0, spare)) if (spare := -len(rows) % IMAGES) else rows
        images = padded.reshape(IMAGES, -1, 1, self.in_features).permute(0, 3, 1, 2)
        y = F.conv2d(images, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1)
        return y.reshape(-1, self.out_features)[: len(rows)].view(*input.shape[:-1], -1)


def speed_up_dense_layers(model: nn.Module) -> None:
    """Change the class of a model's wide dense layers. Their weights and names stay as they are."""
    for module in model.modules():
        if type(module) is nn.Linear and min(module.weight.shape) >= LEAST_WIDTH:
            module.__class__ = ConvolvingLinear
