"""Mixing the channels of a clip into one, without letting them cancel each other."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trainer.data.rows import Array

HOP = 256
WINDOW = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)
"""The window of each frame of the spectrogram. The squares of overlapping windows add up to 1."""
SPECTRA_AT_ONCE = 512
WEAKENED, ERASED = 0.1, 0.001
"""Two levels of cancellation between audio channels, for one time-frequency cell of a spectrogram.

A cell is weakened, or erased, if the power of the channels' sum is below this share of the sum of their powers.
"""
BY_CHANCE = {WEAKENED: 0.2, ERASED: 0.03}
"""The share of a clip's energy that may lie in weakened and in erased cells before its channels count as cancelling.

For comparison, an ordinary delay between two microphones gives 14% and 1.4%.
"""


def mix_channels(channels: Array) -> Array:
    """Mix `(samples, channels)` into mono by averaging the channels.

    If channels in opposite phase would cancel too much sound, a single channel replaces the mean at just the times and
    frequencies where they cancel.

    >>> wave = np.array([0.5, -0.25, 0, -0.25])
    >>> np.allclose(mix_channels(np.stack([wave, -wave], 1)), wave, atol=1e-6)
    True
    """
    mean: Array = channels.mean(1)
    if (channels == channels[:, :1]).all():
        return mean
    padded = np.pad(channels.astype(np.float32, copy=False), [(HOP, HOP + -len(channels) % HOP), (0, 0)])
    padded[HOP : HOP + len(channels)] -= channels.mean(0, np.float64)  # an offset is no sound
    if not _is_cancelled(padded):
        return mean
    lost = np.zeros((len(padded) // HOP, HOP), np.float32)
    for start, spectra, powers, sum_power in _compute_spectra(padded):
        # The first channel that is loud, since the loudest of two opposed ones would alternate.
        chosen = (powers >= powers.max(1, keepdims=True) / 4).argmax(1, keepdims=True)
        missing = np.take_along_axis(spectra, chosen, 1)[:, 0] - spectra.mean(1)
        frames = np.fft.irfft(missing * (sum_power < WEAKENED * powers.sum(1))) * WINDOW
        lost[start : start + len(frames)] += frames[:, :HOP]
        lost[start + 1 : start + 1 + len(frames)] += frames[:, HOP:]
    mean += lost.ravel()[HOP : HOP + len(mean)]
    return mean


def _is_cancelled(padded: Array) -> bool:
    """Whether averaging the channels would cancel a larger share of a clip's energy than `BY_CHANCE` allows."""
    energy, cancelled = 0.0, dict.fromkeys(BY_CHANCE, 0.0)
    for _, _, powers, sum_power in _compute_spectra(padded):
        cells = powers.sum(1)
        energy += float(cells.sum())
        for depth in cancelled:
            cancelled[depth] += float(cells[sum_power < depth * cells].sum())
    return any(cancelled[depth] > share * energy for depth, share in BY_CHANCE.items())


def _compute_spectra(padded: Array) -> Iterator[tuple[int, Array, Array, Array]]:
    """Yield the spectrogram of a clip in runs of frames.

    A run is the number of its first frame, its spectra as `(frames, channels, pitches)`, their powers, and the power
    of their sum over the channels.
    """
    frames = sliding_window_view(padded, 2 * HOP, axis=0)[::HOP]
    count = max(SPECTRA_AT_ONCE // padded.shape[1], 1)
    for start in range(0, len(frames), count):
        spectra = np.fft.rfft(np.multiply(frames[start : start + count], WINDOW, order="C"))
        yield start, spectra, np.abs(spectra) ** 2, np.abs(spectra.sum(1)) ** 2
