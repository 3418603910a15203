"""A head's `loss: {_target_: ...}`: called as torch's losses are, with the network's values and the target."""

from torch import Tensor, nn

from layers.errors import InputError
from layers.user_code.spec import Code


class OwnLoss:
    def __init__(self, code: Code, target: str) -> None:
        self.code = code
        self.target = target
        self.function = code.callable(f"the loss of {target}")
        if isinstance(self.function, nn.Module) and any(p.requires_grad for p in self.function.parameters()):
            problem = f"the loss `{code.target}` has parameters, which would be neither trained nor saved"
            raise InputError(problem, fix="move them into a `module` layer before the head")

    def losses(self, y: Tensor, target: Tensor, *, is_weighted: bool) -> Tensor:
        """`(entries,)`. One number for the whole batch stands for each of its entries."""
        if isinstance(self.function, nn.Module):
            self.function.to(y.device, y.dtype)
        losses = self._each_entry(y, target) if is_weighted else self.function(y, target)
        if not isinstance(losses, Tensor) or losses.shape[:1] not in ((), y.shape[:1]):
            found = f"the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(type(losses))
            problem = f"the loss `{self.code.target}` of `{self.target}` gave {found} for {len(y)} samples"
            raise InputError(problem, fix="return a tensor with one number, or with one for each sample")
        if losses.ndim == 0 and is_weighted:
            problem = f"the samples of `{self.target}` have weights or blanks, but its loss gives one number for all"
            raise InputError(problem, fix=f"let `{self.code.target}` return a loss for each sample")
        return losses.expand(len(y)) if losses.ndim == 0 else losses.reshape(len(y), -1).mean(1)

    def _each_entry(self, y: Tensor, target: Tensor) -> object:
        if (reduction := getattr(self.function, "reduction", None)) is None:
            return self.function(y, target)
        self.function.reduction = "none"
        try:
            return self.function(y, target)
        finally:
            self.function.reduction = reduction
