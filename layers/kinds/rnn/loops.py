"""The compiled time loops of one direction of a recurrent layer.

Rows are real steps, ordered by time and then by falling length, so the sequences that go on past a step are its
first rows. Step `t` has the rows from `starts[t]` to `starts[t + 1]`. `gates` come in as the products of the input,
hold the gates after the forward pass, and the gradients of those products after the backward pass.
"""

import numpy as np

from layers.native.compiler import ONE, ZERO, Array, formula, kernel, sigmoid, tanh

LSTM, GRU, RELU, TANH = range(4)
CELLS = {"lstm": LSTM, "gru": GRU, "rnnReLU": RELU, "rnnTanh": TANH}


@kernel
def forward(
    cell: int,
    starts: Array,
    weight: Array,
    bias_ih: Array,
    bias_hh: Array,
    gates: Array,
    before: Array,
    kept: Array,
    h: Array,
) -> None:
    """`weight` is `(hidden, gates)`. `before` gets each row's previous state, and `kept` what else its cell needs."""
    batch, hidden = starts[1], h.shape[1]
    products, memory = np.zeros((batch, gates.shape[1]), np.float32), np.zeros((batch, hidden), np.float32)
    before[:batch] = 0
    for t in range(len(starts) - 1):
        first, count = starts[t], starts[t + 1] - starts[t]
        if t:
            for i in range(count):
                for j in range(hidden):
                    before[first + i, j] = h[starts[t - 1] + i, j]
            np.dot(before[first : first + count], weight, products[:count])
        for i in range(count):
            row = first + i
            if cell == LSTM:
                _lstm(gates[row], products[i], bias_ih, bias_hh, memory[i], kept[row], h[row])
            elif cell == GRU:
                _gru(gates[row], products[i], bias_ih, bias_hh, before[row], kept[row], h[row])
            else:
                for j in range(hidden):
                    z = gates[row, j] + products[i, j] + bias_ih[j] + bias_hh[j]
                    h[row, j] = tanh(z) if cell == TANH else ZERO if z <= 0 else z


@formula
def _lstm(
    gates: Array, product: Array, bias_ih: Array, bias_hh: Array, c: Array, kept: Array, h: Array
) -> None:
    """It keeps the previous `c`, and the tanh of the new one."""
    n = len(h)
    i, f, g, o, old, squashed = (
        gates[:n],
        gates[n : 2 * n],
        gates[2 * n : 3 * n],
        gates[3 * n :],
        kept[:n],
        kept[n:],
    )
    for j in range(4 * n):
        gates[j] += product[j] + bias_ih[j] + bias_hh[j]
    for j in range(2 * n):
        gates[j] = sigmoid(gates[j])
    for j in range(n):
        g[j] = tanh(g[j])
    for j in range(n):
        o[j] = sigmoid(o[j])
    for j in range(n):
        old[j] = c[j]
        c[j] = f[j] * c[j] + i[j] * g[j]
    for j in range(n):
        squashed[j] = tanh(c[j])
        h[j] = o[j] * squashed[j]


@formula
def _gru(
    gates: Array, product: Array, bias_ih: Array, bias_hh: Array, before: Array, kept: Array, h: Array
) -> None:
    """It keeps the state's part of the candidate, `q`."""
    n = len(h)
    r, z, new, q = gates[:n], gates[n : 2 * n], gates[2 * n :], kept
    new_product, new_bias_ih, new_bias_hh = product[2 * n :], bias_ih[2 * n :], bias_hh[2 * n :]
    for j in range(2 * n):
        gates[j] = sigmoid(gates[j] + product[j] + bias_ih[j] + bias_hh[j])
    for j in range(n):
        q[j] = new_product[j] + new_bias_hh[j]
    for j in range(n):
        new[j] = tanh(new[j] + new_bias_ih[j] + r[j] * q[j])
    for j in range(n):
        h[j] = new[j] + z[j] * (before[j] - new[j])


@kernel
def backward(
    cell: int,
    starts: Array,
    weight: Array,
    gates: Array,
    before: Array,
    kept: Array,
    h: Array,
    dh: Array,
    dq: Array,
) -> None:
    """`weight` is `(gates, hidden)`. `dq` gets the gradients of the state's products; but for a GRU it is `gates`."""
    batch, hidden = starts[1], h.shape[1]
    through_product, direct = np.zeros((batch, hidden), np.float32), np.zeros((batch, hidden), np.float32)
    for t in range(len(starts) - 2, -1, -1):
        first, count = starts[t], starts[t + 1] - starts[t]
        for i in range(count):
            row = first + i
            for j in range(hidden):
                dh[row, j] += through_product[i, j]
            if cell == LSTM:
                _lstm_backward(gates[row], kept[row], dh[row], direct[i])
            elif cell == GRU:
                _gru_backward(gates[row], kept[row], before[row], dh[row], direct[i], dq[row])
            else:
                for j in range(hidden):
                    y = h[row, j]
                    gates[row, j] = dh[row, j] * (ONE - y * y if cell == TANH else ZERO if y <= 0 else ONE)
        np.dot(dq[first : first + count], weight, through_product[:count])


@formula
def _lstm_backward(gates: Array, kept: Array, dh: Array, dc: Array) -> None:
    n = len(dh)
    i, f, g, o, old, squashed = (
        gates[:n],
        gates[n : 2 * n],
        gates[2 * n : 3 * n],
        gates[3 * n :],
        kept[:n],
        kept[n:],
    )
    for j in range(n):
        dc[j] += dh[j] * o[j] * (ONE - squashed[j] * squashed[j])
    for j in range(n):
        o[j] = dh[j] * squashed[j] * o[j] * (ONE - o[j])
    for j in range(n):
        i[j], g[j] = dc[j] * g[j] * i[j] * (ONE - i[j]), dc[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(n):
        f[j], dc[j] = dc[j] * old[j] * f[j] * (ONE - f[j]), dc[j] * f[j]


@formula
def _gru_backward(gates: Array, q: Array, before: Array, dh: Array, carried: Array, dq: Array) -> None:
    n = len(dh)
    r, z, new, dq_new = gates[:n], gates[n : 2 * n], gates[2 * n :], dq[2 * n :]
    for j in range(n):
        dh[j] += carried[j]
        carried[j] = dh[j] * z[j]
    for j in range(n):
        opening = dh[j] * (ONE - z[j])
        z[j], new[j] = opening * z[j] * (before[j] - new[j]), opening * (ONE - new[j] * new[j])
    for j in range(n):
        dq_new[j] = new[j] * r[j]
        r[j] = dq_new[j] * q[j] * (ONE - r[j])
    for j in range(2 * n):
        dq[j] = gates[j]


@kernel
def gather(source: Array, first: int, rows: Array, out: Array) -> None:
    """Those rows of `source`, from its column `first` on."""
    for i in range(len(rows)):
        part = source[rows[i], first:]
        for j in range(out.shape[1]):
            out[i, j] = part[j]


@kernel
def scatter(values: Array, first: int, rows: Array, out: Array) -> None:
    """The inverse of `gather`."""
    for i in range(len(rows)):
        part = out[rows[i], first:]
        for j in range(values.shape[1]):
            part[j] = values[i, j]
