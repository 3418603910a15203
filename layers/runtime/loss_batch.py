"""All that a loss is given for one target of one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class LossContext:
    """What a loss of the user's sees besides the network's values and the target.

    Each field and layer has a row for each entry. If entries are samples, sequences are padded with zeros.
    """

    lengths: Tensor | None = None
    """The length of each sample's sequence, as `(samples,)`. `None` if the loss has no sequences, or several whose
    lengths can differ.
    """
    fields: Mapping[str, Tensor] = field(default_factory=dict)
    layers: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The context of several batches, one after another."""
        lengths = [each.lengths for each in parts if each.lengths is not None]
        return cls(
            torch.cat(lengths) if lengths else None,
            {name: join_padded([each.fields[name] for each in parts]) for name in parts[0].fields},
            {name: join_padded([each.layers[name] for each in parts]) for name in parts[0].layers},
        )


NO_CONTEXT = LossContext()


@dataclass(frozen=True)
class LossBatch:
    """The entries of one target in a batch. An entry is a sample, or a step if the target has a value for each."""

    values: Tensor
    """`(entries, width)`: the network's values. While an ensemble trains, each entry has a row for each member."""
    target: Tensor
    """`(entries, ...)`, in the form that the target's task takes."""
    weights: Tensor | None = None
    """The weight of each entry, as `(entries,)`, or `None` if all count alike."""
    context: LossContext = NO_CONTEXT

    def select(self, is_kept: Tensor, *, entries_are_steps: bool) -> Self:
        """Keep the entries where `is_kept` is true. If entries are steps, the sequence lengths shrink to match."""
        context, lengths = self.context, self.context.lengths
        if lengths is not None and entries_are_steps:
            lengths = torch.bincount(torch.repeat_interleave(lengths)[is_kept], minlength=len(lengths))
        elif lengths is not None:
            lengths = lengths[is_kept]
        return replace(
            self,
            values=self.values[is_kept],
            target=self.target[is_kept],
            weights=None if self.weights is None else self.weights[is_kept],
            context=LossContext(
                lengths,
                {name: each[is_kept] for name, each in context.fields.items()},
                {name: each[is_kept] for name, each in context.layers.items()},
            ),
        )


def join_padded(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate the tensors of several batches. Padded sequences are first padded to the longest of all."""
    if len(widths := {each.shape[1] for each in parts if each.ndim > 1}) > 1:
        longest = max(widths)
        parts = [F.pad(each, (0, 0) * (each.ndim - 2) + (0, longest - each.shape[1])) for each in parts]
    return torch.cat(list(parts))
