"""A recurrent stack on packed steps, inside autograd. The two directions run on two threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from layers.kinds.dense.native import sum_rows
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
    if call.environment.carried is not None or not steps.lengths.any():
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
    """Where each step starts among the rows of `loops`, and the packed step behind each row, for each direction."""
    ranked = np.argsort(-lengths, kind="stable")
    time, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[ranked])
    ends = np.cumsum(lengths)[ranked][rank]
    return np.r_[0, np.cumsum(np.bincount(time))], (ends - lengths[ranked][rank] + time, ends - 1 - time)


def _layer(
    call: Call[Rnn], starts: Array, orders: Sequence[Array], needs_dx: bool, x: Tensor, *tensors: Tensor
) -> tuple[Tensor, Backward]:
    inputs, size = x.detach().contiguous().numpy(), len(Cell._fields)
    weights = [tensor.detach().numpy() for tensor in tensors]
    directions = [
        _Direction(
            call.layer,
            starts,
            orders[index],
            index,
            inputs.shape[1],
            weights[index * size : (index + 1) * size],
        )
        for index in range(len(weights) // size)
    ]
    y = torch.empty(len(inputs), len(directions) * call.layer.hidden_size)
    _side_by_side(call, [partial(each.forward, inputs, y.numpy()) for each in directions])

    def backward(dy: Tensor) -> tuple[Tensor | None, ...]:
        outer = dy.contiguous().numpy()
        dxs = [torch.empty(inputs.shape) if needs_dx else None for _ in directions]
        jobs = [partial(each.backward, outer, dx) for each, dx in zip(directions, dxs, strict=True)]
        found = [torch.from_numpy(gradient) for own in _side_by_side(call, jobs) for gradient in own]
        first, *others = dxs
        return None if first is None else sum(filter(torch.is_tensor, others), first), *found

    return y, backward


def _side_by_side(call: Call[Rnn], jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The threads share no sum, so their number changes no result. Nor do they spin while they wait."""
    with blas_threads(1):
        if len(jobs) == 1 or (call.environment.threads or torch.get_num_threads()) == 1:
            return [job() for job in jobs]
        with ThreadPoolExecutor(1) as pool:
            second = pool.submit(jobs[1])
            return [jobs[0](), second.result()]


class _Direction:
    """Its buffers are made on the calling thread, whose freed memory is kept for the next batch."""

    def __init__(
        self, layer: Rnn, starts: Array, order: Array, index: int, features: int, weights: Sequence[Array]
    ) -> None:
        self.cell, self.starts, self.order = loops.CELLS[layer.op], starts, order
        self.first_column = index * layer.hidden_size
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = weights
        hidden, width = layer.hidden_size, len(self.bias_ih)
        kept = {"lstm": 2 * hidden, "gru": hidden}.get(layer.op, 0)
        self.x, self.gates, self.before, self.kept, self.h, self.dh = (
            np.empty((len(order), size), np.float32)
            for size in (features, width, hidden, kept, hidden, hidden)
        )
        self.dq = np.empty_like(self.gates) if layer.op == "gru" else self.gates
        self.is_spent = False

    def forward(self, x: Array, y: Array) -> None:
        loops.gather(x, 0, self.order, self.x)
        self._recur()
        loops.scatter(self.h, self.first_column, self.order, y)

    def _recur(self) -> None:
        np.matmul(self.x, self.weight_ih.T, self.gates)
        weights = np.ascontiguousarray(self.weight_hh.T), self.bias_ih, self.bias_hh
        loops.forward(self.cell, self.starts, *weights, self.gates, self.before, self.kept, self.h)

    def backward(self, dy: Array, dx: Tensor | None) -> tuple[Array, ...]:
        """The gradients of the cell's tensors."""
        if self.is_spent:  # an earlier backward pass has overwritten the gates
            self._recur()
        self.is_spent = True
        loops.gather(dy, self.first_column, self.order, self.dh)
        loops.backward(
            self.cell,
            self.starts,
            self.weight_hh,
            self.gates,
            self.before,
            self.kept,
            self.h,
            self.dh,
            self.dq,
        )
        if dx is not None:
            loops.scatter(self.gates @ self.weight_ih, 0, self.order, dx.numpy())
        dbias_ih, dbias_hh = np.empty_like(self.bias_ih), np.empty_like(self.bias_hh)
        sum_rows(self.gates, dbias_ih)
        sum_rows(self.dq, dbias_hh)
        return self.gates.T @ self.x, self.dq.T @ self.before, dbias_ih, dbias_hh


def compile_loops() -> None:
    """Compile or load all that a stack calls, by running a tiny one."""
    layer, x, y = Rnn(op="gru", hidden_size=2), np.zeros((2, 2), np.float32), np.zeros((2, 2), np.float32)
    starts, (order, _) = _by_time(np.array([2]))
    weights = [np.zeros(shape, np.float32) for shape in layer.attributes.tensor_shapes(2).values()]
    direction = _Direction(layer, starts, order, 0, 2, weights)
    direction.forward(x, y)
    direction.backward(y, None)
