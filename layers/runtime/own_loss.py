"""Calling a head's `loss: {_target_: ...}`, and checking what it returns."""

from typing import Any

from torch import Tensor, nn

from layers.errors import InputError
from layers.runtime.loss_batch import LossBatch
from layers.runtime.objective import Objective
from layers.tasks.base import Task
from layers.tasks.own_loss import LENGTHS, LossCode


class OwnLoss:
    """A user's custom loss. It is called like a torch loss, with any extra values that it asks for as keywords."""

    def __init__(self, code: LossCode, target: str) -> None:
        self.code = code
        self.target = target
        bound = code.bind(target)
        self.function: Any = bound.function
        self.keywords = bound.keywords
        if isinstance(self.function, nn.Module) and any(p.requires_grad for p in self.function.parameters()):
            problem = f"the loss `{code.target}` has parameters, which would be neither trained nor saved"
            raise InputError(problem, fix="move them into a `module` layer before the head")

    def losses(self, batch: LossBatch, objective: Objective[Task]) -> Tensor:
        """Compute the loss of each sample or step, as `(entries,)`. A scalar loss is repeated for every entry."""
        values, count = batch.values, len(batch.values)
        if isinstance(self.function, nn.Module):
            self.function.to(values.device, values.dtype)
        if self.code.raw_target:
            y, target = objective.unscaled_pair(values, batch.target)
        else:
            y, target = objective.loss_input(values), objective.loss_target(values, batch.target)
        call = self.function if batch.weights is None else self._call_unreduced
        losses = call(y, target, **self._keyword_arguments(batch))
        if not isinstance(losses, Tensor) or losses.shape[:1] not in ((), (count,)):
            found = f"the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(type(losses))
            problem = f"the loss `{self.code.target}` of `{self.target}` gave {found} for {count} samples"
            raise InputError(problem, fix="return a tensor with one number, or with one for each sample")
        if losses.ndim == 0 and batch.weights is not None:
            problem = f"the samples of `{self.target}` have weights or blanks, but its loss gives one number for all"
            raise InputError(problem, fix=f"let `{self.code.target}` return a loss for each sample")
        return losses.expand(count) if losses.ndim == 0 else losses.reshape(count, -1).mean(1)

    def _keyword_arguments(self, batch: LossBatch) -> dict[str, object]:
        """Collect the fields, layers and lengths that the loss takes. Floats are cast to the predictions' dtype."""

        def cast(tensor: Tensor) -> Tensor:
            return tensor.to(batch.values.dtype) if tensor.is_floating_point() else tensor

        fields = {name: cast(each) for name, each in batch.context.fields.items()}
        layers = {name: cast(each) for name, each in batch.context.layers.items()}
        offered = {"fields": fields, "layers": layers, LENGTHS: batch.context.lengths}
        return {name: (fields | layers | offered)[name] for name in self.keywords}

    def _call_unreduced(self, y: Tensor, target: Tensor, /, **keywords: object) -> object:
        """Call the loss with `reduction="none"` if it has that attribute, as torch's own losses do."""
        if (reduction := getattr(self.function, "reduction", None)) is None:
            return self.function(y, target, **keywords)
        self.function.reduction = "none"
        try:
            return self.function(y, target, **keywords)
        finally:
            self.function.reduction = reduction
