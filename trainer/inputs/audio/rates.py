"""Choosing the default sampling rate: 16,000 Hz, unless the training clips' sound is too high for that rate."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from layers.errors import InputError
from trainer.inputs.audio.clips import AudioFile, pad_or_cut

RATES = (16_000, 32_000, 48_000, 96_000, 192_000, 384_000)
PASSED_SHARE = 0.95
"""Resampling lets pitches through up to this share of half the rate."""
CLIPS_MEASURED = 100
SECONDS_MEASURED = 1
LEAST_ENERGY = 0.05
"""A rate erases a clip if it keeps less than this share of the energy.

Of white noise at 48 kHz, 16 kHz keeps a third.
"""
ERASED_SHARE = 0.05
"""The share of the clips that may lose nearly all their sound at the chosen sampling rate.

So few clips may be outliers, and a higher rate would slow down all the others.
"""


def choose_rate(own_rates: Mapping[AudioFile, int]) -> int:
    """Choose the lowest of `RATES` that erases hardly any clip, but no rate above the highest of the clips' own."""
    highest = max(own_rates.values(), default=RATES[0])
    if highest <= RATES[0]:
        return highest
    files, needed = list(own_rates), [RATES[0]]
    for index in np.random.default_rng(0).permutation(len(files))[:CLIPS_MEASURED]:
        with suppress(InputError):  # encoding reports all the broken files together
            needed.append(_find_needed_rate(files[index], min(own_rates[files[index]], RATES[-1])))
    return min(sorted(needed)[math.ceil((1 - ERASED_SHARE) * len(needed)) - 1], highest)


def _find_needed_rate(file: AudioFile, own_rate: int) -> int:
    """Find the lowest of `RATES` that keeps one clip's sound."""
    wave = pad_or_cut(file.decode(own_rate), SECONDS_MEASURED * own_rate)
    energy_below = np.cumsum(np.abs(np.fft.rfft(wave)) ** 2)
    pitches = np.fft.rfftfreq(len(wave), 1 / own_rate)
    lowest = pitches[np.searchsorted(energy_below, LEAST_ENERGY * energy_below[-1])]
    if 2 * lowest < PASSED_SHARE * RATES[0]:
        return RATES[0]
    highest = pitches[np.searchsorted(energy_below, (1 - LEAST_ENERGY) * energy_below[-1])]
    return next((rate for rate in RATES if PASSED_SHARE * rate > 2 * highest), RATES[-1])
