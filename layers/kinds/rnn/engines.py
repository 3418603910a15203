import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from layers.export.stand_ins import stand_in
from layers.kinds.dropout.engines import dropped
from layers.kinds.rnn.spec import Rnn
from layers.runtime.engines import Call, Kernel, engine

KERNELS: dict[str, Any] = {
    "lstm": torch.lstm,
    "gru": torch.gru,
    "rnnReLU": torch.rnn_relu,
    "rnnTanh": torch.rnn_tanh,
}
SETTINGS = "bool has_biases, int num_layers, float dropout, bool train, bool bidirectional, bool batch_first"
LSTM_SCHEMA = f"(Tensor input, Tensor[] hx, Tensor[] params, {SETTINGS}) -> (Tensor, Tensor, Tensor)"
ONE_STATE_SCHEMA = f"(Tensor input, Tensor hx, Tensor[] params, {SETTINGS}) -> (Tensor, Tensor)"

# The network owns the weights, so cuDNN copies them together on each call, and says so each time.
warnings.filterwarnings("ignore", message="RNN module weights are not part of single contiguous chunk")


class Cell(NamedTuple):
    """The tensors of one direction of one layer, in the order that torch's kernels take them."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor


def cells_of(layer: Rnn, weights: Mapping[str, Tensor], index: int) -> list[Cell]:
    """The tensors of layer `index` of a stacked RNN: the forward cell, then the backward one if there is one."""
    return [
        Cell(*(weights[f"{name}_l{index}{direction}"] for name in Cell._fields))
        for direction in layer.attributes.directions
    ]


RunCells = Callable[[Call[Rnn], list[Tensor], list[Cell]], Sequence[Tensor]]
"""A function that runs each cell forwards in time over that cell's `(time, batch, features)` input."""


def stacked(run_layer: Callable[[Call[Rnn], Tensor, Tensor, list[Cell]], Tensor]) -> Kernel:
    """Make the kernel of a stacked RNN from `run_layer`, which runs one layer on a padded batch and its lengths."""

    def kernel(call: Call[Rnn], x: Tensor, **weights: Tensor) -> Tensor:
        lengths = torch.full(x.shape[:1], x.shape[1]) if call.steps is None else call.steps.lengths
        x = call.fill_gaps(x)
        for index in range(call.layer.num_layers):
            if index and call.training:
                x = dropped(x, call.layer.dropout, call.home)
            cells = cells_of(call.layer, weights, index)
            if (carried := call.carried) is not None:
                x = _carrying_on(call, x, cells, carried, index)
                continue
            if torch.compiler.is_exporting():
                x = _forwards_only(_run_traceably, call, x, lengths, cells)
                continue
            # Most CPUs have no recurrent kernel in bfloat16, and cuDNN would take float16 with no loss scaling.
            with torch.autocast(call.device.type, enabled=False):
                x = run_layer(call, x.to(call.dtype), lengths, cells)
        return x

    return kernel


def _cell_step(op: str, cell: Cell, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    p, q = x @ cell.weight_ih.T + cell.bias_ih, h @ cell.weight_hh.T + cell.bias_hh
    if op == "lstm":
        i, f, g, o = (p + q).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c
    if op == "gru":
        (p_r, p_z, p_n), (q_r, q_z, q_n) = p.chunk(3, 1), q.chunk(3, 1)
        r, z = (p_r + q_r).sigmoid(), (p_z + q_z).sigmoid()
        return (1 - z) * (p_n + r * q_n).tanh() + z * h, c
    return (p + q).tanh() if op == "rnnTanh" else (p + q).relu(), c


def _carrying_on(
    call: Call[Rnn], x: Tensor, cells: list[Cell], states: dict[str, Tensor], layer: int
) -> Tensor:
    """Run one RNN layer from its state in `states`, and leave the final state there for the next call.

    The layer must be unidirectional, and the sequences must have no padding.
    """
    (cell,), zeros, outputs = cells, x.new_zeros(len(x), call.layer.hidden_size), []
    h, c = states.get(f"h{layer}", zeros), states.get(f"c{layer}", zeros)
    for step in x.unbind(1):
        h, c = _cell_step(call.layer.op, cell, step, h, c)
        outputs.append(h)
    states[f"h{layer}"], states[f"c{layer}"] = h, c
    return torch.stack(outputs, 1)


@engine(Rnn, "reference")
@stacked
def rnn_reference(call: Call[Rnn], x: Tensor, lengths: Tensor, cells: list[Cell]) -> Tensor:
    halves = []
    for cell, direction in zip(cells, (1, -1), strict=False):
        h = c = x.new_zeros(len(x), call.layer.hidden_size)
        states = []
        for t in range(x.shape[1])[::direction]:
            is_real = (t < lengths)[:, None]  # in the padding the state is held at zero
            h, c = (state * is_real for state in _cell_step(call.layer.op, cell, x[:, t], h, c))
            states.append(h)
        halves.append(torch.stack(states[::direction], 1))
    return torch.cat(halves, 2)


def _first_state(call: Call[Rnn], x: Tensor, directions: int, batch: int) -> Tensor | tuple[Tensor, Tensor]:
    zeros = x.new_zeros(directions, batch, call.layer.hidden_size)
    return (zeros, zeros) if call.layer.op == "lstm" else zeros


@engine(Rnn, "torch", "cudnn")
@stacked
def rnn_packed(call: Call[Rnn], x: Tensor, lengths: Tensor, cells: list[Cell]) -> Tensor:
    packed = pack_padded_sequence(x, lengths.clamp(min=1), batch_first=True, enforce_sorted=False)
    state, weights = _first_state(call, x, len(cells), len(x)), [tensor for cell in cells for tensor in cell]
    keeps_graph, two_way = torch.is_grad_enabled(), len(cells) == 2
    y = KERNELS[call.layer.op](
        packed.data, packed.batch_sizes, state, weights, True, 1, 0.0, keeps_graph, two_way
    )
    return pad_packed_sequence(packed._replace(data=y[0]), batch_first=True, total_length=x.shape[1])[0]


@engine(Rnn, "tuned")
@stacked
def rnn_tuned(call: Call[Rnn], x: Tensor, lengths: Tensor, cells: list[Cell]) -> Tensor:
    """Run an RNN layer on the padded batch. Torch's packed sequences never use oneDNN, and are far slower."""
    return _forwards_only(_run_quickly, call, x, lengths, cells)


def _forwards_only(run: RunCells, call: Call[Rnn], x: Tensor, lengths: Tensor, cells: list[Cell]) -> Tensor:
    """Run both directions forwards, on the padded batch.

    For the backward direction each row is reversed by its own length, so padding always comes last, where it
    cannot reach a real step.
    """
    batch, time = x.shape[:2]
    steps, ends = torch.arange(time)[:, None], lengths[None, :]
    mirrored = torch.where(steps < ends, ends - 1 - steps, steps) * batch + torch.arange(batch)
    mirror = mirrored.flatten().to(x.device)

    def reverse(sequences: Tensor) -> Tensor:
        return sequences.flatten(0, 1).index_select(0, mirror).view(time, batch, -1)

    x = x.transpose(0, 1).contiguous()
    outputs = run(call, [x, reverse(x)] if len(cells) == 2 else [x], cells)
    y = torch.cat([outputs[0], reverse(outputs[1])], 2) if len(cells) == 2 else outputs[0]
    return y.transpose(0, 1)


def _run_quickly(call: Call[Rnn], inputs: list[Tensor], cells: list[Cell]) -> Sequence[Tensor]:
    return _run_each(KERNELS[call.layer.op], call, inputs, cells)


def _run_traceably(call: Call[Rnn], inputs: list[Tensor], cells: list[Cell]) -> Sequence[Tensor]:
    name = KERNELS[call.layer.op].__name__
    kernel = stand_in(name, "input", LSTM_SCHEMA if name == "lstm" else ONE_STATE_SCHEMA, _empty_results)
    return _run_each(kernel, call, inputs, cells)


def _empty_results(x: Tensor, state: Tensor | Sequence[Tensor], *_: object) -> tuple[Tensor, ...]:
    states = [state] if isinstance(state, Tensor) else state
    return x.new_empty(*x.shape[:2], states[0].shape[2]), *map(torch.empty_like, states)


def _run_each(kernel: Any, call: Call[Rnn], inputs: list[Tensor], cells: list[Cell]) -> Sequence[Tensor]:
    state = _first_state(call, inputs[0], 1, inputs[0].shape[1])
    return [
        kernel(each, state, list(cell), True, 1, 0.0, torch.is_grad_enabled(), False, False)[0]
        for each, cell in zip(inputs, cells, strict=True)
    ]
