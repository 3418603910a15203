"""What the processes of one run tell each other. For a single process, each method does nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from trainer.errors import RunError

T = TypeVar("T")


class Distributed:
    """Sums and gathers values over the processes of a run. With one process, values come back unchanged."""

    def __init__(self, world_size: int, device: torch.device) -> None:
        self.world_size = world_size
        self.device = device
        self.is_alone = world_size == 1

    def sum_in_place(self, tensor: Tensor) -> None:
        if not self.is_alone:
            with _reporting_lost_peers():
                dist.all_reduce(tensor)

    def combine(self, loss: float, tracked: Sequence[Tensor]) -> float:
        """Give the sum of all processes' losses, and replace each `tracked` tensor by its mean over the processes."""
        if self.is_alone:
            return loss
        own = torch.tensor([loss], dtype=torch.float64, device=self.device)
        small = torch.cat([own, *(tensor.flatten().double() for tensor in tracked)])
        self.sum_in_place(small)
        for tensor, total in zip(tracked, small[1:].split([t.numel() for t in tracked]), strict=False):
            # The backward pass may still be to come.
            tensor.data.copy_(total.view(tensor.shape) / self.world_size)
        return float(small[0])

    def largest(self, number: int) -> int:
        """The largest `number` of any process."""
        if self.is_alone:
            return number
        tensor = torch.tensor(int(number), device=self.device)
        with _reporting_lost_peers():
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return int(tensor)

    def gather(self, value: T) -> list[T]:
        """The `value` of every process, in the order of their ranks, so that the leader's is first."""
        values = [value] * self.world_size
        if not self.is_alone:
            with _reporting_lost_peers():
                dist.all_gather_object(values, value)
        return values


@contextmanager
def _reporting_lost_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        problem = f"another process of this run has gone: {str(error).splitlines()[0]:.200}"
        raise RunError(problem, "see why it ended, then continue with `stackfit resume`") from None
