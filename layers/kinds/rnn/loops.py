"""The compiled time loops of one direction of a recurrent layer.

The buffers have a row for each real step of each sequence. Rows are sorted by time, and then by decreasing sequence
length, so at each time the sequences that continue come first. Time `t` has the rows from `starts[t]` to
`starts[t + 1]`, and `order` gives each row's index in the packed input.

A row of `joined` holds the previous state, the input and a 1, so one matrix product gives a gate with its bias. `gates`
is `(gates, rows, hidden)`, so one gate's values at one time are contiguous, and each formula is one long loop.
"""

import numpy as np

from layers.native.compiler import ONE, ZERO, Array, formula, kernel, sigmoid, tanh

LSTM, GRU, RELU, TANH = range(4)
CELLS = {"lstm": LSTM, "gru": GRU, "rnnReLU": RELU, "rnnTanh": TANH}


@kernel
def forward(
    cell: int,
    starts: Array,
    order: Array,
    x: Array,
    weight: Array,
    joined: Array,
    gates: Array,
    kept: Array,
    y: Array,
    column: int,
) -> None:
    """Run one direction forwards, and write its hidden states to the columns of `y` from `column` on.

    `weight` is `(gates, hidden + features + 1, hidden)`.
    """
    hidden, features = weight.shape[2], x.shape[1]
    h, c = np.zeros((starts[1], hidden), np.float32), np.zeros((starts[1], hidden), np.float32)
    for t in range(len(starts) - 1):
        first, last = starts[t], starts[t + 1]
        for row in range(first, last):
            _copy(h, row - first, 0, joined, row, 0, hidden)
            _copy(x, order[row], 0, joined, row, hidden, features)
            joined[row, -1] = ONE
        for gate in range(len(gates)):
            np.dot(joined[first:last], weight[gate], gates[gate, first:last])
        own, old, state = _flat(gates, first, last), kept[first:last].reshape(-1), h.reshape(-1)
        if cell == LSTM:
            _lstm(own[0], own[1], own[2], own[3], old, c.reshape(-1), state)
        elif cell == GRU:
            _gru(own[0], own[1], own[2], own[3], old, state)
        else:
            for j in range(len(old)):
                z = own[0][j]
                state[j] = old[j] = tanh(z) if cell == TANH else ZERO if z <= 0 else z
        for row in range(first, last):
            _copy(h, row - first, 0, y, order[row], column, hidden)


@formula
def _lstm(i: Array, f: Array, g: Array, o: Array, old_c: Array, c: Array, h: Array) -> None:
    for j in range(len(i)):
        i[j], f[j] = sigmoid(i[j]), sigmoid(f[j])
    for j in range(len(i)):
        g[j], o[j] = tanh(g[j]), sigmoid(o[j])
    for j in range(len(i)):
        old_c[j] = c[j]
        c[j] = f[j] * c[j] + i[j] * g[j]
    for j in range(len(i)):
        h[j] = o[j] * tanh(c[j])


@formula
def _gru(r: Array, z: Array, q: Array, n: Array, old_h: Array, h: Array) -> None:
    """Compute one GRU step in place. For the candidate state, `q` is the state's projection and `n` the input's."""
    for j in range(len(r)):
        r[j], z[j] = sigmoid(r[j]), sigmoid(z[j])
    for j in range(len(r)):
        n[j] = tanh(n[j] + r[j] * q[j])
    for j in range(len(r)):
        old_h[j] = h[j]
        h[j] = n[j] + z[j] * (h[j] - n[j])


@kernel
def backward(
    cell: int, starts: Array, order: Array, dy: Array, column: int, weight: Array, gates: Array, kept: Array
) -> None:
    """Backpropagate one direction through time, and overwrite `gates` with the gradients of the pre-activations.

    `weight` holds the recurrent weights, as `(gates, hidden, hidden)`.
    """
    shape = starts[1], weight.shape[2]
    dh, dc, part = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    flat_dh, flat_part = dh.reshape(-1), part.reshape(-1)
    for t in range(len(starts) - 2, -1, -1):
        first, last = starts[t], starts[t + 1]
        own, old = _flat(gates, first, last), kept[first:last].reshape(-1)
        for row in range(first, last):
            _copy(dy, order[row], column, part, row - first, 0, shape[1])
        for j in range(len(old)):
            flat_dh[j] += flat_part[j]
        if cell == LSTM:
            _lstm_backward(own[0], own[1], own[2], own[3], old, dc.reshape(-1), flat_dh)
        elif cell == GRU:
            _gru_backward(own[0], own[1], own[2], own[3], old, flat_dh)
        else:
            for j in range(len(old)):
                own[0][j] = flat_dh[j] * (
                    ONE - old[j] * old[j] if cell == TANH else ZERO if old[j] <= 0 else ONE
                )
                flat_dh[j] = ZERO
        for gate in range(len(weight) if t else 0):
            np.dot(gates[gate, first:last], weight[gate], part[: last - first])
            for j in range(len(old)):
                flat_dh[j] += flat_part[j]


@formula
def _lstm_backward(i: Array, f: Array, g: Array, o: Array, old_c: Array, dc: Array, dh: Array) -> None:
    for j in range(len(i)):
        squashed = tanh(f[j] * old_c[j] + i[j] * g[j])
        dc[j] += dh[j] * o[j] * (ONE - squashed * squashed)
        o[j] = dh[j] * squashed * o[j] * (ONE - o[j])
    for j in range(len(i)):
        i[j], g[j] = dc[j] * g[j] * i[j] * (ONE - i[j]), dc[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(len(i)):
        f[j], dc[j], dh[j] = dc[j] * old_c[j] * f[j] * (ONE - f[j]), dc[j] * f[j], ZERO


@formula
def _gru_backward(r: Array, z: Array, q: Array, n: Array, old_h: Array, dh: Array) -> None:
    for j in range(len(r)):
        opening = dh[j] * (ONE - z[j])
        z[j], n[j], dh[j] = opening * z[j] * (old_h[j] - n[j]), opening * (ONE - n[j] * n[j]), dh[j] * z[j]
    for j in range(len(r)):
        r[j], q[j] = n[j] * q[j] * r[j] * (ONE - r[j]), n[j] * r[j]


@formula
def _flat(gates: Array, first: int, last: int) -> tuple[Array, Array, Array, Array]:
    """Return flat views of the four gates' values at one step. A plain RNN's only gate is returned four times."""
    final = len(gates) - 1
    return (
        gates[0, first:last].reshape(-1),
        gates[min(1, final), first:last].reshape(-1),
        gates[min(2, final), first:last].reshape(-1),
        gates[final, first:last].reshape(-1),
    )


@formula
def _copy(
    source: Array, row: int, column: int, out: Array, out_row: int, out_column: int, count: int
) -> None:
    """Copy `count` values from a row of `source` to a row of `out`.

    The indices are unsigned, so that Numba does not test each one for being negative.
    """
    for j in range(count):
        out[out_row, np.uintp(out_column + j)] = source[row, np.uintp(column + j)]
