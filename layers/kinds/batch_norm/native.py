"""Batch norm of vectors, with the activation and the dropout that a pass has fused into it."""

from typing import Any

import numpy as np

from layers.graph import Node
from layers.kinds.activation.native import record_activation, unknown_function
from layers.kinds.batch_norm.spec import BatchNorm
from layers.native.compiler import ONE, ZERO, Array, f32, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


def _declines(node: Node) -> str | None:
    layer = node.layer
    assert isinstance(layer, BatchNorm)
    if len(node.shape) > 1:
        return "normalises only vectors"
    if layer.blend or layer.blend_time_constant is not None or layer.time_constant is not None:
        return "has no blend and no time constants"
    return unknown_function(node)


@native(BatchNorm, declines=_declines)
def batch_norm(
    recorder: Recorder[BatchNorm],
    x: Slot,
    weight: Slot,
    bias: Slot,
    running_mean: Slot,
    running_var: Slot,
    running_count: Slot,
) -> Slot:
    layer, node, (z, dz) = recorder.layer, recorder.node, recorder.output()
    uses_batch = recorder.rows > 1 and not node.frozen
    mean, variance, inv_std = recorder.buffer(3, z.shape[1])
    if uses_batch:
        running = running_mean.value, running_var.value, running_count.value.reshape(1)
        recorder.forward(estimate, x.value, mean, variance, *running, f32(layer.momentum))
    else:
        mean, variance = running_mean.value, running_var.value
    recorder.forward(
        normalize, x.value, mean, variance, f32(layer.epsilon), weight.value, bias.value, inv_std, z
    )
    y = Slot(z, dz)
    if node.fused:
        y = Slot(*recorder.output())
        record_activation(recorder, node.fused, Slot(z, dz).reshape(-1), y.reshape(-1))
    gradients = (each.gradient_or_scratch() for each in (x, weight, bias))
    recorder.backward(backward, dz, x.value, mean, inv_std, weight.value, uses_batch, *gradients)
    return y


@kernel
def estimate(
    x: Array,
    mean: Array,
    variance: Array,
    running_mean: Array,
    running_var: Array,
    seen: Array,
    momentum: Any,
) -> None:
    rows, width = x.shape
    mean[:] = 0
    variance[:] = 0
    for i in range(rows):
        for j in range(width):
            mean[j] += x[i, j]
    for j in range(width):
        mean[j] /= f32(rows)
    for i in range(rows):
        for j in range(width):
            variance[j] += (x[i, j] - mean[j]) * (x[i, j] - mean[j])
    average = momentum if seen[0] else ONE
    for j in range(width):
        running_mean[j] += average * (mean[j] - running_mean[j])
        running_var[j] += average * (variance[j] / f32(rows - 1) - running_var[j])
        variance[j] /= f32(rows)
    seen[0] += rows


@kernel
def normalize(
    x: Array, mean: Array, variance: Array, epsilon: Any, weight: Array, bias: Array, inv_std: Array, y: Array
) -> None:
    rows, width = x.shape
    for j in range(width):
        inv_std[j] = ONE / np.sqrt(variance[j] + epsilon)
    for i in range(rows):
        for j in range(width):
            y[i, j] = (x[i, j] - mean[j]) * inv_std[j] * weight[j] + bias[j]


@kernel
def backward(
    dy: Array,
    x: Array,
    mean: Array,
    inv_std: Array,
    weight: Array,
    uses_batch: bool,
    dx: Array,
    dweight: Array,
    dbias: Array,
) -> None:
    rows, width = x.shape
    dweight[:] = 0
    dbias[:] = 0
    for i in range(rows):
        for j in range(width):
            dbias[j] += dy[i, j]
            dweight[j] += dy[i, j] * (x[i, j] - mean[j]) * inv_std[j]
    share = f32(1 / rows) if uses_batch else ZERO
    for i in range(rows):
        for j in range(width):
            whitened = (x[i, j] - mean[j]) * inv_std[j]
            dx[i, j] = weight[j] * inv_std[j] * (dy[i, j] - share * (dbias[j] + whitened * dweight[j]))
