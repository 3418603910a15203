"""Random changes to a training batch of waveforms. They come before the network, so they suit any layers."""

import math

import torch
from torch import Tensor

from layers.kinds.mel_spectrogram.spec import HTK_CORNER
from trainer.inputs.audio.settings import AudioAugmentations


def augment_waves(waves: Tensor, shift: float, masks: AudioAugmentations, rate: int) -> Tensor:
    """Randomly shift `(batch, samples)` waveforms in time, and apply the frequency and time masks that are set."""
    if shift:
        waves = roll_waves(waves, shift)
    if masks.frequency_mask:
        waves = remove_band(waves, masks.frequency_mask, rate)
    if masks.time_mask:
        times = torch.arange(waves.shape[1], device=waves.device) / waves.shape[1]
        waves = waves.masked_fill(_draw_stretches(times, len(waves), masks.time_mask), 0)
    return waves


def roll_waves(waves: Tensor, shift: float) -> Tensor:
    """Shift each waveform in time at random. What leaves at one end comes back at the other, so no sound is lost."""
    reach = round(shift * waves.shape[1] if shift < 1 else shift)
    offsets = torch.randint(-reach, reach + 1, (len(waves),)).tolist()
    return torch.stack([wave.roll(offset) for wave, offset in zip(waves, offsets, strict=True)])


def remove_band(waves: Tensor, share: float, rate: int) -> Tensor:
    """Filter a random band out of each waveform. The band covers up to `share` of the mel scale."""
    samples = waves.shape[1]
    hertz = torch.fft.rfftfreq(samples, 1 / rate, device=waves.device)
    mels = (hertz / HTK_CORNER).log1p() / math.log1p(rate / 2 / HTK_CORNER)
    spectra = torch.fft.rfft(waves).masked_fill(_draw_stretches(mels, len(waves), share), 0)
    filtered: Tensor = torch.fft.irfft(spectra, samples)
    return filtered


def _draw_stretches(places: Tensor, count: int, widest: float) -> Tensor:
    """Draw `count` stretches between 0 and 1, and flag the places that lie in each, as `(count, places)`."""
    widths = torch.rand(count, 1, device=places.device) * widest
    starts = torch.rand(count, 1, device=places.device) * (1 - widths)
    return (places >= starts) & (places < starts + widths)
