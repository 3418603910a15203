import math

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.mel_spectrogram.spec import MelSpectrogram
from layers.runtime.engines import Call, engine


def _hann_and_filters(call: Call[MelSpectrogram]) -> list[Tensor]:
    tables = call.layer.hann(), call.layer.filters()
    return [torch.tensor(table, dtype=call.dtype, device=call.device) for table in tables]


def _finished(layer: MelSpectrogram, mel_power: Tensor) -> Tensor:
    return ((mel_power + layer.floor).log() if layer.log else mel_power).unsqueeze(1)


@engine(MelSpectrogram, "reference")
def mel_spectrogram_reference(call: Call[MelSpectrogram], x: Tensor) -> Tensor:
    size, (hann, filters) = call.layer.window_samples, call.once(_hann_and_filters)
    frames = F.pad(x, (size // 2, size // 2)).unfold(1, size, call.layer.hop_samples) * hann
    steps = torch.arange(size).to(x)
    angles = math.tau / size * torch.outer(steps, steps[: size // 2 + 1])
    power = (frames @ angles.cos()) ** 2 + (frames @ angles.sin()) ** 2  # (batch, frames, frequencies)
    return _finished(call.layer, filters @ power.mT)


@engine(MelSpectrogram, "torch")
def mel_spectrogram_torch(call: Call[MelSpectrogram], x: Tensor) -> Tensor:
    layer, (hann, filters) = call.layer, call.once(_hann_and_filters)
    spectra = torch.stft(
        x.to(hann),
        layer.window_samples,
        layer.hop_samples,
        window=hann,
        pad_mode="constant",
        return_complex=True,
    )
    return _finished(layer, filters @ (spectra.real.square() + spectra.imag.square()))
