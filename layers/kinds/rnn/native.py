"""A recurrent stack on packed steps, inside autograd. The two directions run on two threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, reduce
from operator import iadd
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from layers.kinds.dropout.engines import dropped
from layers.kinds.rnn import loops
from layers.kinds.rnn.engines import Cell, cells_of, rnn_tuned
from layers.kinds.rnn.spec import Rnn
from layers.native.blas import blas_threads
from layers.native.compiler import Array
from layers.runtime.batch import Steps
from layers.runtime.engines import Backward, Call, engine, takes_packed, with_backward

T = TypeVar("T")


@engine(Rnn, "native")
@takes_packed
def rnn_native(call: Call[Rnn], x: Tensor, **weights: Tensor) -> Tensor:
    steps = call.steps or Steps(torch.full(x.shape[:1], x.shape[1]), x.device)
    if call.carried is not None or not steps.lengths.any():
        y = rnn_tuned(call, x if call.steps is None else steps.pad(x), **weights)
        return y if call.steps is None else steps.pack(y)
    starts, orders = _by_time(steps.lengths.numpy())
    y = x.flatten(0, 1).float()
    for index in range(call.layer.num_layers):
        if index and call.training and call.layer.dropout:  # every engine draws the mask for the padded batch
            y = steps.pack(dropped(steps.pad(y.unsqueeze(1)), call.layer.dropout, call.home)).squeeze(1)
        tensors = [tensor for cell in cells_of(call.layer, weights, index) for tensor in cell]
        y = with_backward(partial(_layer, call, starts, orders, y.requires_grad), y, *tensors)
    return y.view(*x.shape[:2], -1)


def _by_time(lengths: Array) -> tuple[Array, tuple[Array, Array]]:
    """Sort the packed steps by time, as the compiled loops need them.

    Return the first row of each time step, and for each direction the index of each row in the packed input.
    """
    ranked = np.argsort(-lengths, kind="stable")
    time, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[ranked])
    ends = np.cumsum(lengths)[ranked][rank]
    return np.r_[0, np.cumsum(np.bincount(time))], (ends - lengths[ranked][rank] + time, ends - 1 - time)


def _layer(
    call: Call[Rnn], starts: Array, orders: Sequence[Array], needs_dx: bool, x: Tensor, *tensors: Tensor
) -> tuple[Tensor, Backward]:
    inputs, size, hidden = x.detach().contiguous().numpy(), len(Cell._fields), call.layer.hidden_size
    weights = [tensor.detach().numpy() for tensor in tensors]
    y = torch.empty(len(inputs), len(weights) // size * hidden)
    directions = [
        _Direction(
            call.layer.op, starts, order, inputs, weights[index * size : (index + 1) * size], index * hidden
        )
        for index, order in enumerate(orders[: len(weights) // size])
    ]
    _side_by_side(call, [partial(each.forward, y.numpy()) for each in directions])

    def backward(dy: Tensor) -> tuple[Tensor | None, ...]:
        jobs = [partial(each.backward, dy.contiguous().numpy(), needs_dx) for each in directions]
        dxs, gradients = zip(*_side_by_side(call, jobs), strict=True)
        dx = torch.from_numpy(reduce(np.add, dxs)) if needs_dx else None
        return dx, *(torch.from_numpy(each) for own in gradients for each in own)

    return y, backward


def _side_by_side(call: Call[Rnn], jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run the jobs of an RNN layer's one or two directions, on two threads if allowed, and return their results.

    The threads share no sum, so the results do not depend on their number. They do not busy-wait.
    """
    with blas_threads(1):
        if len(jobs) == 1 or (call.environment.threads or torch.get_num_threads()) == 1:
            return [job() for job in jobs]
        second = _helper(os.getpid()).submit(jobs[1])
        return [jobs[0](), second.result()]


@cache
def _helper(process: int) -> ThreadPoolExecutor:
    """The worker thread for the second direction. It is cached by process id, since a fork does not inherit threads."""
    return ThreadPoolExecutor(1)


class _Direction:
    """The weights and buffers of one direction of one RNN layer, for one batch.

    The buffers are allocated on the calling thread, whose freed memory is kept for the next batch.
    """

    def __init__(
        self, op: str, starts: Array, order: Array, x: Array, weights: Sequence[Array], column: int
    ) -> None:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        self.x, self.column, self.order = x, column, order
        self.layout = loops.CELLS[op], starts, order
        self.hidden = hidden = weight_hh.shape[1]
        self.of_state = list(range(len(bias_hh) // hidden))
        self.of_input = [0, 1, 3] if op == "gru" else self.of_state
        """The indices in `gates` that the input feeds. They differ from `of_state` only for a GRU's candidate."""
        self.weight_hh = weight_hh.reshape(-1, hidden, hidden)
        self.weight_ih = weight_ih.reshape(-1, hidden, x.shape[1])
        self.weight = np.zeros((self.of_input[-1] + 1, hidden + x.shape[1] + 1, hidden), np.float32)
        self.weight[self.of_state, :hidden] = self.weight_hh.mT
        self.weight[self.of_input, hidden:-1] = self.weight_ih.mT
        self.weight[self.of_state, -1] = bias_hh.reshape(-1, hidden)
        self.weight[self.of_input, -1] += bias_ih.reshape(-1, hidden)
        self.joined = np.empty((len(order), self.weight.shape[1]), np.float32)
        self.gates = np.empty((len(self.weight), len(order), hidden), np.float32)
        self.kept = np.empty((len(order), hidden), np.float32)
        self.is_spent = False

    def forward(self, y: Array) -> None:
        loops.forward(*self.layout, self.x, self.weight, self.joined, self.gates, self.kept, y, self.column)

    def backward(self, dy: Array, needs_dx: bool) -> tuple[Array | None, list[Array]]:
        """The gradients of the input and of the cell's tensors."""
        if self.is_spent:  # an earlier backward pass has overwritten the gates
            self.forward(np.empty_like(dy))
        self.is_spent, dx, hidden = True, None, self.hidden
        loops.backward(*self.layout, dy, self.column, self.weight_hh, self.gates, self.kept)
        if needs_dx:
            dx, parts = np.empty_like(self.x), zip(self.of_input, self.weight_ih, strict=True)
            dx[self.order] = reduce(iadd, (self.gates[gate] @ weight for gate, weight in parts))
        dweight = self.gates.mT @ self.joined
        of_input, of_state = (
            dweight[gates].reshape(-1, dweight.shape[2]) for gates in (self.of_input, self.of_state)
        )
        gradients = of_input[:, hidden:-1], of_state[:, :hidden], of_input[:, -1], of_state[:, -1]
        return dx, list(map(np.ascontiguousarray, gradients))


def compile_loops() -> None:
    """Compile the RNN kernels, or load them from the cache, by running a tiny RNN."""
    x, (starts, (order, _)) = np.zeros((2, 2), np.float32), _by_time(np.array([2]))
    direction = _Direction("rnnTanh", starts, order, x, [x, x, x[0], x[0]], 0)
    direction.forward(np.empty_like(x))
    direction.backward(x, needs_dx=False)
