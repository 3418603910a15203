"""Random changes to a training batch of waveforms. They come before the network, so they suit any layers."""

import math

import torch
from torch import Tensor

from layers.kinds.mel_spectrogram.spec import HTK_CORNER
from trainer.inputs.audio.settings import AudioAugmentations


def augmented(waves: Tensor, shift: float, masks: AudioAugmentations, rate: int) -> Tensor:
    """`waves` is `(batch, samples)`."""
    if shift:
        waves = rolled(waves, shift)
    if masks.frequency_mask:
        waves = without_a_band(waves, masks.frequency_mask, rate)
    if masks.time_mask:
        times = torch.arange(waves.shape[1], device=waves.device) / waves.shape[1]
        waves = waves.masked_fill(_random_stretches(times, len(waves), masks.time_mask), 0)
    return waves


def rolled(waves: Tensor, shift: float) -> Tensor:
    """What leaves at one end comes back at the other, so no sound is lost."""
    reach = round(shift * waves.shape[1] if shift < 1 else shift)
    offsets = torch.randint(-reach, reach + 1, (len(waves),)).tolist()
    return torch.stack([wave.roll(offset) for wave, offset in zip(waves, offsets, strict=True)])


def without_a_band(waves: Tensor, share: float, rate: int) -> Tensor:
    """Filter out a random band of each wave, which covers up to that share of the mel scale."""
    samples = waves.shape[1]
    hertz = torch.fft.rfftfreq(samples, 1 / rate, device=waves.device)
    mels = (hertz / HTK_CORNER).log1p() / math.log1p(rate / 2 / HTK_CORNER)
    spectra = torch.fft.rfft(waves).masked_fill(_random_stretches(mels, len(waves), share), 0)
    filtered: Tensor = torch.fft.irfft(spectra, samples)
    return filtered


def _random_stretches(places: Tensor, count: int, widest: float) -> Tensor:
    """`(count, places)`: true where a place, from 0 to 1, lies in that row's random stretch."""
    widths = torch.rand(count, 1, device=places.device) * widest
    starts = torch.rand(count, 1, device=places.device) * (1 - widths)
    return (places >= starts) & (places < starts + widths)
