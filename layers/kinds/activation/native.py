"""Native kernels for activations and any dropout after them. The forward pass saves each value's derivative for the
backward pass.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layers.graph import Node
from layers.kinds.activation.spec import Activation
from layers.kinds.dropout.engines import host_draws, threshold_and_gain
from layers.kinds.dropout.spec import Dropout
from layers.native.compiler import ONE, ZERO, Array, compile_for, f32, kernel, sigmoid, tanh
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native

FUNCTIONS = ("linear", "relu", "leaky_relu", "sigmoid", "tanh", "silu")
LINEAR, RELU, LEAKY_RELU, SIGMOID, TANH, SILU = range(len(FUNCTIONS))


def unknown_function(node: Node) -> str | None:
    layers = [each.layer for each in (node, *node.fused) if isinstance(each.layer, Activation)]
    return next(
        (f"has no kernel for `{each.function}`" for each in layers if each.function not in FUNCTIONS), None
    )


@native(Activation, Dropout, declines=unknown_function)
def activation(recorder: Recorder[Any], x: Slot) -> Slot:
    y, dy = recorder.output()
    record_activation(recorder, (recorder.node, *recorder.node.fused), x.reshape(-1), Slot(y, dy).reshape(-1))
    return Slot(y, dy)


def record_activation(recorder: Recorder[Any], nodes: Sequence[Node], x: Slot, y: Slot) -> None:
    """Record the forward and backward passes of `nodes`: an activation, a dropout, or both. `x` and `y` are 1-D."""
    function = next(
        (each.layer for each in nodes if isinstance(each.layer, Activation)), Activation(function="linear")
    )
    slope = recorder.buffer(len(y.value))
    recorder.forward(
        activate,
        FUNCTIONS.index(function.function),
        *map(f32, function.coefficients),
        x.value,
        y.value,
        slope,
    )
    if rate := next((each.layer.rate for each in nodes if isinstance(each.layer, Dropout)), 0):
        least, gain = threshold_and_gain(rate)
        options = y.value, slope, np.int16(least), f32(gain)
        compile_for(drop, np.zeros(1, np.int16), *options)
        recorder.forward(lambda: drop(host_draws(len(slope)), *options))
    recorder.backward(np.multiply, y.gradient, slope, x.gradient_or_scratch())


@kernel
def activate(function: int, a: Any, b: Any, x: Array, y: Array, slope: Array) -> None:
    """Write the activation of `x` to `y`, and its derivative to `slope`.

    Each function has its own loop, so that the compiler can vectorise it.
    """
    if function == LINEAR:
        for i in range(len(y)):
            y[i], slope[i] = a * x[i] + b, a
    elif function == RELU:
        for i in range(len(y)):
            z = x[i]
            y[i], slope[i] = ZERO if z <= 0 else z, ZERO if z <= 0 else ONE
    elif function == LEAKY_RELU:
        for i in range(len(y)):
            z = x[i]
            y[i], slope[i] = a * z if z <= 0 else z, a if z <= 0 else ONE
    elif function == SIGMOID:
        for i in range(len(y)):
            s = sigmoid(x[i])
            y[i], slope[i] = s, s * (ONE - s)
    elif function == TANH:
        for i in range(len(y)):
            t = tanh(b * x[i])
            y[i], slope[i] = a * t, a * b * (ONE - t * t)
    else:
        for i in range(len(y)):
            z = x[i]
            s = sigmoid(z)
            y[i], slope[i] = z * s, s + z * s * (ONE - s)


@kernel
def drop(draws: Array, y: Array, slope: Array, least: Any, gain: Any) -> None:
    for i in range(len(y)):
        factor = gain if draws[i] >= least else ZERO
        y[i] *= factor
        slope[i] *= factor
