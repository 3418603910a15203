import torch
from torch import Tensor

from layers import reference
from layers.kinds.batch_norm.interface import BatchNormEngine, Running, Saved
from layers.kinds.batch_norm.spec import BatchNorm
from layers.preference import EngineName
from layers.runtime.engines import engine


def _rows(x: Tensor) -> Tensor:
    """`(batch, statistics, ...)` as `(values, statistics)`."""
    return x.movedim(1, -1).flatten(0, -2)


def _like(rows: Tensor, x: Tensor) -> Tensor:
    return rows.reshape(x.movedim(1, -1).shape).movedim(-1, 1)


def _blended(batch: Saved, running: Running) -> Saved:
    return Saved(
        *(own.lerp(old, running.blend) for own, old in zip(batch, running.statistics(), strict=True))
    )


class ReferenceBatchNorm(BatchNormEngine):
    """Poplibs' four functions, with the running statistics and the blend around them."""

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
    """Torch's kernel where it applies. It cannot blend, so blends are written in stock operations."""

    def differentiable(self, x: Tensor, scale: Tensor, bias: Tensor, running: Running) -> Tensor:
        mean, variance, average, blend, epsilon = running
        if blend == 0 or (blend == 1 and average == 0):
            return torch.batch_norm(x, scale, bias, mean, variance, blend == 0, average, epsilon, False)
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


ENGINES: dict[EngineName, BatchNormEngine] = {"reference": ReferenceBatchNorm(), "torch": TorchBatchNorm()}

for name, implementation in ENGINES.items():
    engine(BatchNorm, name, declines=implementation.declines)(implementation)
