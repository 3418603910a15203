import math

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.mel_spectrogram.spec import MelSpectrogram
from layers.runtime.engines import Call, engine


def _hann_and_filters(call: Call[MelSpectrogram]) -> list[Tensor]:
    tables = call.layer.hann(), call.layer.filters()
    return [torch.tensor(table, dtype=call.dtype, device=call.device) for table in tables]


def _as_waves(call: Call[MelSpectrogram], x: Tensor) -> Tensor:
    """Give `(batch, samples)`, with silence after each sound that keeps its own length."""
    if call.steps is None:
        return x
    spare = (
        2 * call.layer.hop_samples if torch.compiler.is_exporting() else 0
    )  # room for two frames, whatever the width
    return F.pad(call.fill_gaps(x).squeeze(2), (0, spare))


def _finished(call: Call[MelSpectrogram], mel_power: Tensor) -> Tensor:
    y = (mel_power + call.layer.floor).log() if call.layer.log else mel_power
    return y.unsqueeze(1) if call.steps is None else y.mT


@engine(MelSpectrogram, "reference")
def mel_spectrogram_reference(call: Call[MelSpectrogram], x: Tensor) -> Tensor:
    size, (hann, filters) = call.layer.window_samples, call.once(_hann_and_filters)
    frames = F.pad(_as_waves(call, x), (size // 2, size // 2)).unfold(1, size, call.layer.hop_samples) * hann
    steps = torch.arange(size).to(x)
    angles = math.tau / size * torch.outer(steps, steps[: size // 2 + 1])
    power = (frames @ angles.cos()) ** 2 + (frames @ angles.sin()) ** 2  # (batch, frames, frequencies)
    return _finished(call, filters @ power.mT)


@engine(MelSpectrogram, "torch")
def mel_spectrogram_torch(call: Call[MelSpectrogram], x: Tensor) -> Tensor:
    layer, (hann, filters) = call.layer, call.once(_hann_and_filters)
    spectra = torch.stft(
        _as_waves(call, x).to(hann),
        layer.window_samples,
        layer.hop_samples,
        window=hann,
        pad_mode="constant",
        return_complex=True,
    )
    return _finished(call, filters @ (spectra.real.square() + spectra.imag.square()))
