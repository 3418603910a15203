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
