import math

import torch
from torch import Tensor

from layers import reference
from layers.errors import InputError
from layers.kinds.batch_norm.interface import BatchNormEngine, Running, Saved
from layers.kinds.batch_norm.pooled import normalized_and_pooled
from layers.kinds.batch_norm.spec import BatchNorm
from layers.kinds.pooling.spec import Pool2d
from layers.preference import EngineName
from layers.runtime.engines import Call, engine
from layers.runtime.precompute import Accumulator
from layers.runtime.statistics import Moments


def _rows(x: Tensor) -> Tensor:
    """Reshape `(batch, channels, ...)` to `(values, channels)`, with a column for each normalised channel."""
    return x.movedim(1, -1).flatten(0, -2)


def _like(rows: Tensor, x: Tensor) -> Tensor:
    return rows.reshape(x.movedim(1, -1).shape).movedim(-1, 1)


def _blended(batch: Saved, running: Running) -> Saved:
    return Saved(
        *(own.lerp(old, running.blend) for own, old in zip(batch, running.statistics(), strict=True))
    )


class ReferenceBatchNorm(BatchNormEngine):
    """The reference batch norm: the plain functions of `layers.reference`, plus running statistics and blending."""

    def forward(
        self, x: Tensor, scale: Tensor, bias: Tensor, running: Running
    ) -> tuple[Tensor, Saved | None]:
        rows, saved = _rows(x), None
        if running.average > 0 or running.blend < 1:
            batch = Saved(*reference.batch_norm_estimates(rows, running.epsilon))
            running.update(batch.mean, ((rows - batch.mean) ** 2).mean(0), len(rows))
            saved = _blended(batch, running) if running.blend < 1 else None
        y, _ = reference.batch_normalise(rows, scale, bias, *(saved or running.statistics()))
        return _like(y, x), saved

    def backward(
        self, dy: Tensor, x: Tensor, scale: Tensor, running: Running, saved: Saved | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        mean, inv_std = saved or running.statistics()
        d, dscale, dbias = _rows(dy), torch.zeros_like(scale), torch.zeros_like(scale)
        _, whitened = reference.batch_normalise(_rows(x), scale, dbias, mean, inv_std)
        through_batch = reference.batch_norm_gradients(whitened, d, inv_std, scale)
        reference.batch_norm_param_update(whitened, d, -1.0, dscale, dbias)  # leaves the gradients themselves
        return _like(through_batch.lerp(scale * inv_std * d, running.blend), x), dscale, dbias


class TorchBatchNorm(BatchNormEngine):
    """Batch norm by torch's kernel. That cannot blend batch and running statistics, so blends use tensor operations."""

    uses_cudnn = False

    def differentiable(self, x: Tensor, scale: Tensor, bias: Tensor, running: Running) -> Tensor:
        mean, variance, average, blend, epsilon = running
        if blend == 0 or (blend == 1 and average == 0):
            if blend == 1 and torch.is_grad_enabled():  # a later use may move them before the backward pass
                mean, variance = mean.clone(), variance.clone()
            return torch.batch_norm(
                x, scale, bias, mean, variance, blend == 0, average, epsilon, self.uses_cudnn
            )
        return super().differentiable(x, scale, bias, running)

    def forward(
        self, x: Tensor, scale: Tensor, bias: Tensor, running: Running
    ) -> tuple[Tensor, Saved | None]:
        rows = _rows(x).to(scale.dtype)
        variance, mean = torch.var_mean(rows, 0, correction=0)
        running.update(mean, variance, len(rows))
        used = _blended(Saved(mean, (variance + running.epsilon).rsqrt()), running)
        y = torch.addcmul(bias, rows - used.mean, scale * used.inv_std)
        return _like(y, x).to(x.dtype), used if running.blend < 1 else None

    def backward(
        self, dy: Tensor, x: Tensor, scale: Tensor, running: Running, saved: Saved | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        mean, inv_std = saved or running.statistics()
        d, whitened = _rows(dy).to(scale.dtype), (_rows(x) - mean) * inv_std
        dscale, dbias = (d * whitened).sum(0), d.sum(0)
        dx = scale * inv_std * (d - (1 - running.blend) / len(d) * (whitened * dscale + dbias))
        return _like(dx, x), dscale, dbias


class TunedBatchNorm(TorchBatchNorm):
    def normalize(
        self, call: Call[BatchNorm], x: Tensor, weight: Tensor, bias: Tensor, running: Running
    ) -> Tensor:
        if call.node.pooling is None:
            return super().normalize(call, x, weight, bias, running)
        pool = call.node.pooling.layer
        assert isinstance(pool, Pool2d)
        if running.blend == 0 and x.dtype == weight.dtype:
            return normalized_and_pooled(x, weight, bias, running, pool)
        y = self.differentiable(x, weight, bias, running)
        return torch.max_pool2d(y, pool.window, pool.steps, ceil_mode=pool.rounding == "ceil")


class CudnnBatchNorm(TorchBatchNorm):
    uses_cudnn = True
    LEAST_EPSILON = 1e-5

    def declines(self, call: Call[BatchNorm]) -> str | None:
        layer = call.layer
        average, blend = layer.factors(samples=1, seen=1)
        if len(call.node.shape) > 4:
            return "takes samples of at most 4 axes"
        if layer.epsilon < self.LEAST_EPSILON:
            return f"needs an epsilon of at least {self.LEAST_EPSILON}"
        if blend != 0 and (average, blend) != (0, 1) and not call.node.frozen:
            return "cannot blend running statistics into training"
        return None


class ExactStatistics(Accumulator[BatchNorm], of=BatchNorm):
    """Computes a batch norm's mean and unbiased variance over all the data, to replace its running estimates."""

    def __init__(self, call: Call[BatchNorm]) -> None:
        super().__init__(call)
        self.moments = Moments()
        self.samples = 0

    def add(self, values: Tensor) -> None:
        layer, shape = self.call.layer, self.call.node.shape
        size = math.prod(layer.statistics_shape(shape))
        self.moments.add(_rows(values) if layer.is_per_channel(shape) else values.reshape(-1, size))
        self.samples += len(values)

    def finish(self) -> dict[str, Tensor]:
        count = self.moments.count
        if count.min() < 2:
            raise InputError(f"{self.call.node} needs two or more values", fix="give more samples")
        variance = self.moments.variance * count / (count - 1)
        return {
            "running_mean": self.moments.mean,
            "running_var": variance,
            "running_count": torch.tensor(self.samples),
        }


ENGINES: dict[EngineName, BatchNormEngine] = {
    "reference": ReferenceBatchNorm(),
    "torch": TorchBatchNorm(),
    "tuned": TunedBatchNorm(),
    "cudnn": CudnnBatchNorm(),
}

for name, implementation in ENGINES.items():
    engine(BatchNorm, name, declines=implementation.declines)(implementation)
