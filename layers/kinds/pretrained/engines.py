from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.pretrained.spec import PublishedEncoder
from layers.runtime.engines import Call, engine

TEXTS_AT_ONCE = 32


@engine(PublishedEncoder, "torch")
def published(call: Call[PublishedEncoder], /, *inputs: Tensor, **_: Tensor) -> Tensor:
    """Run a pretrained layer's module. Texts of similar length go through together, which saves most of the padding."""
    assert call.module is not None
    module: Callable[..., Tensor] = (
        call.module if call.module.training == call.updating else call.module.train(call.updating)
    )
    steps = [each for each in call.input_steps or [call.steps] if each is not None]
    if not steps:
        return module(*inputs)
    if torch.compiler.is_exporting():
        return module(*(tensor for x, own in zip(inputs, steps, strict=True) for tensor in (x, own.mask)))
    order, parts = torch.stack([each.lengths for each in steps]).sum(0).argsort(stable=True), []
    for rows in order.split(TEXTS_AT_ONCE):
        fed = []
        for x, own in zip(inputs, steps, strict=True):
            width = max(int(own.lengths[rows].max()), 1)
            fed += [x[rows, :width], own.mask[rows, :width]]
        y = module(*fed)
        parts.append(F.pad(y, (0, 0, 0, steps[0].width - width)) if call.layer.output == "steps" else y)
    return torch.cat(parts)[order.argsort().to(call.device)]
