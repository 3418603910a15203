import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.pretrained.spec import PublishedEncoder
from layers.runtime.engines import Call, engine

TEXTS_AT_ONCE = 32


@engine(PublishedEncoder, "torch")
def published(call: Call[PublishedEncoder], x: Tensor, /, **_: Tensor) -> Tensor:
    """Run a pretrained layer's module. Texts of similar length go through together, which saves most of the padding."""
    assert call.module is not None
    module = call.module if call.module.training == call.updating else call.module.train(call.updating)
    if call.steps is None or torch.compiler.is_exporting():
        y: Tensor = module(x) if call.steps is None else module(x, call.steps.mask)
        return y
    order, parts = call.steps.lengths.argsort(stable=True), []
    for rows in order.split(TEXTS_AT_ONCE):
        width, rows = max(int(call.steps.lengths[rows[-1]]), 1), rows.to(call.device)
        y = module(x[rows, :width], call.steps.mask[rows, :width])
        parts.append(F.pad(y, (0, 0, 0, call.steps.width - width)) if call.layer.output == "steps" else y)
    return torch.cat(parts)[order.argsort().to(call.device)]
