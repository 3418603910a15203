"""A batch of samples, and the lengths that travel with its ragged tensors.

Between layers a ragged tensor is packed: `(steps, 1, ...)` holds the real steps of all sequences, one after
another. A layer that treats each step alone therefore never meets padding. A layer that spans time gets
`(batch, width, ...)` instead, and must assume nothing about the values in the gaps.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

PADDING_ALLOWANCE = 4
"""If padding would make a batch more than this many times larger, its long and short sequences run separately."""

Carried = dict[str, dict[str, Tensor]]
"""By layer name, the tensors that sum up the steps so far. Each has the batch axis first."""


class Steps:
    """The lengths of a batch's sequences. They stay on the host; masks and indices are made on `device`."""

    def __init__(
        self, lengths: Tensor, device: torch.device, width: int | None = None, carried: Carried | None = None
    ) -> None:
        """With `carried`, the steps continue the sequences of earlier calls, and must all be equally long."""
        self.lengths = lengths
        self.carried = carried
        self.device = device
        self.width = max(int(lengths.max()), 1) if width is None else width

    def to(self, device: torch.device) -> "Steps":
        return self if device == self.device else Steps(self.lengths, device, self.width, self.carried)

    @cached_property
    def _host_mask(self) -> Tensor:
        return torch.arange(self.width).lt(self.lengths[:, None])

    @cached_property
    def mask(self) -> Tensor:
        """A `(batch, width)` mask that is true at real steps and false in the padding."""
        return self._host_mask.to(self.device)

    @cached_property
    def positions(self) -> Tensor:
        """Where each packed step lies in the flattened `(batch, width)` grid."""
        return self._host_mask.flatten().nonzero().squeeze(1).to(self.device)

    @cached_property
    def owners(self) -> Tensor:
        """The sample that each packed step belongs to."""
        return self.positions.floor_divide(self.width)

    @property
    def is_mostly_padding(self) -> bool:
        """Whether padding would make the batch so large that its long sequences should be run apart."""
        return len(self.lengths) * self.width > PADDING_ALLOWANCE * max(len(self.positions), 1024)

    @cached_property
    def is_full(self) -> bool:
        """Whether no sequence needs padding."""
        return bool((self.lengths == self.width).all())

    def pad(self, packed: Tensor, fill: float = 0.0) -> Tensor:
        """Turn packed `(steps, 1, ...)` into `(batch, width, ...)`, padded with `fill`, or with 0 for integers."""
        if self.is_full:
            return packed.reshape(-1, self.width, *packed.shape[2:])
        fill = fill if packed.is_floating_point() else 0
        grid = packed.new_full((len(self.lengths) * self.width, *packed.shape[2:]), fill)
        return torch.unflatten(grid.index_copy_(0, self.positions, packed.squeeze(1)), 0, (-1, self.width))

    def pack(self, padded: Tensor) -> Tensor:
        """From padded `(batch, width, ...)` to `(steps, 1, ...)`, which holds only the real steps."""
        if self.is_full:
            return padded[:, : self.width].flatten(0, 1).unsqueeze(1)
        return padded[:, : self.width].flatten(0, 1).index_select(0, self.positions).unsqueeze(1)

    def resampled(self, shift: int, stride: int) -> "Steps":
        """The lengths after a layer whose `length_rule` is `(shift, stride)`. An empty sequence stays empty."""
        return Steps(self._resampled_lengths(shift, stride), self.device)

    def _resampled_lengths(self, shift: int, stride: int) -> Tensor:
        return ((self.lengths + shift) // stride + 1).clamp(min=0) * (self.lengths > 0)


@dataclass(frozen=True)
class Batch:
    """Some samples as tensors, with their ragged inputs packed."""

    size: int
    inputs: Mapping[str, Tensor]
    """The network's inputs by name. It may also hold the stored outputs of costly layers, by layer name."""
    steps: Mapping[str, Steps] = field(default_factory=dict)
    """The lengths of each ragged input."""
    targets: Mapping[str, Tensor] = field(default_factory=dict)
    """Each target's value for each sample or step, in the form that its task takes."""
    weights: Tensor | None = None
    """The weight of each sample, or `None` if all count alike."""
    target_weights: Mapping[str, Tensor] = field(default_factory=dict)
    """By target, the weight of each value, unless all count alike. A blank step has the weight 0."""

    def to(self, device: torch.device) -> "Batch":
        def moved(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: tensor.to(device) for name, tensor in tensors.items()}

        steps = {name: each.to(device) for name, each in self.steps.items()}
        weights = None if self.weights is None else self.weights.to(device)
        return Batch(
            self.size, moved(self.inputs), steps, moved(self.targets), weights, moved(self.target_weights)
        )
