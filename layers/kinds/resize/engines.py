import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.resize.spec import Resize
from layers.runtime.engines import Call, engine
from layers.shapes import image_shape


def _mixing_matrices(call: Call[Resize]) -> list[Tensor]:
    sizes = zip(image_shape(*call.node.input_shapes)[1:], image_shape(call.node.shape)[1:], strict=True)
    return [torch.tensor(call.layer.mixing(*pair), dtype=call.dtype, device=call.device) for pair in sizes]


@engine(Resize, "reference")
def resize_reference(call: Call[Resize], x: Tensor) -> Tensor:
    rows, columns = call.once(_mixing_matrices)
    return rows @ x @ columns.T


@engine(Resize, "torch")
def resize_torch(call: Call[Resize], x: Tensor) -> Tensor:
    if call.layer.mode == "legacy":  # torch has no such mode
        return resize_reference(call, x)
    y: Tensor = F.interpolate(
        x, image_shape(call.node.shape)[1:], mode="bilinear", align_corners=call.layer.mode == "align_corners"
    )
    return y
