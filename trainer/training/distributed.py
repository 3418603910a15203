"""What the processes of one run tell each other. For a single process, each method does nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from trainer.errors import RunError
from trainer.training.ranks import Ranks

T = TypeVar("T")


class Distributed:
    def __init__(self, ranks: Ranks, device: torch.device) -> None:
        self.ranks = ranks
        self.device = device
        self.is_alone = ranks.world_size == 1

    def combine(self, gradient: Tensor, loss: float, tracked: Sequence[Tensor]) -> float:
        """Sum the gradient and the loss, and average the running statistics, so that all stay equal."""
        if self.is_alone:
            return loss
        small = torch.cat(
            [gradient.new_full((1,), loss, dtype=torch.float64), *(t.flatten().double() for t in tracked)]
        )
        with _lost_peer_as_error():
            dist.all_reduce(gradient)
            dist.all_reduce(small)
        for tensor, total in zip(tracked, small[1:].split([t.numel() for t in tracked]), strict=False):
            tensor.copy_(total.view(tensor.shape) / self.ranks.world_size)
        return float(small[0])

    def largest(self, number: int) -> int:
        if self.is_alone:
            return number
        tensor = torch.tensor(number, device=self.device)
        with _lost_peer_as_error():
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return int(tensor)

    def gathered(self, value: T) -> list[T]:
        """Every rank's value, the leader's first."""
        values = [value] * self.ranks.world_size
        if not self.is_alone:
            with _lost_peer_as_error():
                dist.all_gather_object(values, value)
        return values


@contextmanager
def _lost_peer_as_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        problem = f"another process of this run has gone: {str(error).splitlines()[0]:.200}"
        raise RunError(problem, "see why it ended, then continue with `stackfit resume`") from None
