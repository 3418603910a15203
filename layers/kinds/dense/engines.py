import torch
import torch.nn.functional as F
from torch import Tensor

from layers import reference
from layers.kinds.dense.spec import Dense
from layers.runtime.engines import Backward, Call, engine, with_backward


def _by_group(x: Tensor, groups: int) -> Tensor:
    """Reshape `(..., groups * n)` to `(groups, rows, n)`."""
    return x.reshape(-1, groups, x.shape[-1] // groups).transpose(0, 1)


def _joined(y: Tensor, like: Tensor) -> Tensor:
    """The inverse of `_by_group`, with the leading axes of `like`."""
    return y.transpose(0, 1).reshape(*like.shape[:-1], y.shape[0] * y.shape[2])


@engine(Dense, "reference")
def dense_reference(call: Call[Dense], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    groups = call.layer.groups

    def forward(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        rows, w, b = _by_group(x, groups), weight.unflatten(0, (groups, -1)).mT, bias.view(groups, -1)

        def backward(dy: Tensor) -> tuple[Tensor, ...]:
            d, dw, db = _by_group(dy, groups), torch.zeros_like(w), torch.zeros_like(b)
            # A step of -1 from zero leaves the gradient itself.
            reference.fully_connected_weight_update(-1.0, rows, d, dw, db)
            return _joined(reference.fully_connected_backward(d, w), x), dw.mT.flatten(0, 1), db.flatten()

        return _joined(reference.fully_connected(rows, w, b), x), backward

    return with_backward(forward, x, weight, weight.new_zeros(len(weight)) if bias is None else bias)


@engine(Dense, "torch")
def dense_torch(call: Call[Dense], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    groups = call.layer.groups
    if groups == 1:
        return F.linear(x, weight, bias)
    rows, w = _by_group(x, groups), weight.unflatten(0, (groups, -1)).mT
    return _joined(rows @ w if bias is None else torch.baddbmm(bias.view(groups, 1, -1), rows, w), x)
