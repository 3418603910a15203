"""Cutting a sound into patches of time and pitch, and the noise that stands in for a hidden patch."""

import numpy as np

from layers.kinds.mel_spectrogram.spec import MelSpectrogram
from trainer.data.rows import Array

FADE_SHARE = 0.1
FRAME = 128
CLIPS = 200


def cut_into_patches(wave: Array, rate: int, bands: int, stretches: int) -> Array:
    """Cut a waveform into `(bands, stretches, samples)` of waveforms that add up to it, laid out as its picture is."""
    filters = np.array(MelSpectrogram(rate=rate).filters())  # (mel bands, frequencies)
    band_of = np.maximum.accumulate(filters.argmax(0)) * bands // len(filters)
    spectrum = np.fft.rfft(wave)
    band_of = band_of[np.arange(len(spectrum)) * len(band_of) // len(spectrum)]
    by_band = np.fft.irfft(spectrum * (band_of == np.arange(bands)[::-1, None]), len(wave))
    # Neighbouring stretches fade into each other, since a cut would be heard as a click.
    corners = np.add.outer(np.arange(stretches), [FADE_SHARE, 1 - FADE_SHARE]).ravel() * len(wave) / stretches
    fades = [np.interp(np.arange(len(wave)), corners, np.repeat(each, 2)) for each in np.eye(stretches)]
    patches: Array = by_band[:, None] * np.array(fades)
    return patches.astype(np.float32)


def find_usual_spectrum(waves: Array) -> Array:
    """Give the median power at each of some evenly spaced frequencies, over the frames of some of the clips.

    Frames of padding do not count. White noise has its variance at every frequency.
    """
    some = waves[:: 1 + len(waves) // CLIPS]
    frames = np.pad(some, [(0, 0), (0, -some.shape[1] % FRAME)]).reshape(-1, FRAME)
    frames, window = frames[frames.any(1)] if frames.any() else frames, np.hanning(FRAME)
    power = np.abs(np.fft.rfft(frames * window)) ** 2 / np.square(window).sum()
    usual: Array = np.median(power, 0) / np.log(2)  # the median of noise's power is this share of its mean
    return usual


def make_noise(spectrum: Array, samples: int) -> Array:
    """Make a waveform of noise with the power in `spectrum`. It is the same at every call."""
    white = np.fft.rfft(np.random.default_rng(0).normal(size=samples))
    gains = np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(spectrum)), np.sqrt(spectrum))
    return np.fft.irfft(white * gains, samples).astype(np.float32)
