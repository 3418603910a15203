"""The spectrograms that suit a clip: that of the default network, and the picture in a report."""

import io
import math

import numpy as np
import PIL.Image
import PIL.ImageOps

from layers.kinds.mel_spectrogram.spec import MelSpectrogram
from trainer.data.rows import Array
from trainer.inputs.base import Layers, load_packaged_body

MOST_FRAMES = 256
FADE_SHARE = 0.1
PICTURE_SIDE = 128
PICTURE_DECIBELS = 70
"""How many decibels below its loudest cell the picture of a spectrogram turns black."""


def build_audio_layers(rate: int, samples: int) -> Layers:
    """Return the default layers for sound. A long clip gets longer frames, which bounds the cost of a step."""
    mel, *rest = load_packaged_body("audio")
    hop = math.ceil(samples / MOST_FRAMES)
    if hop > MelSpectrogram(rate=rate).hop_samples:
        mel = mel | {"hop": hop, "window": 2 ** math.ceil(math.log2(hop))}
    return [mel, *rest]


def draw_spectrogram(wave: Array, rate: int) -> bytes:
    """Draw a waveform's mel spectrogram as a PNG file, with time to the right, pitch upwards, and loud cells bright."""
    from scipy.signal import ShortTimeFFT

    layer = MelSpectrogram(rate=rate)
    window = layer.window_samples
    hop = min(math.ceil(len(wave) / PICTURE_SIDE), window // 2)
    transform = ShortTimeFFT(np.array(layer.hann()), hop, rate)
    power = transform.spectrogram(np.pad(wave, (0, window)), p0=0, p1=len(wave) // hop + 1)
    decibels = 10 * np.log10(np.array(layer.filters()) @ power + layer.floor)
    darkest = max(decibels.max() - PICTURE_DECIBELS, 10 * math.log10(layer.floor))
    levels = 255 * ((decibels[::-1] - darkest) / PICTURE_DECIBELS).clip(0, 1)
    grey = PIL.Image.fromarray(levels.astype(np.uint8)).resize((PICTURE_SIDE, PICTURE_SIDE))
    PIL.ImageOps.colorize(grey, "#000004", "#fcfdbf", mid="#b73779").save(file := io.BytesIO(), "png")
    return file.getvalue()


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
