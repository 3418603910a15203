"""Audio files as mono waveforms of one rate and length."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from layers.errors import InputError
from trainer.data.rows import Array

if TYPE_CHECKING:
    from soundfile import SoundFile

MAX_FILE_SECONDS = 600
MAX_FILE_SAMPLES = 250_000_000
"""Of all the channels together."""
UNKNOWN_LENGTH = 2**63 - 1
"""What libsndfile reports for a stream that was never finished."""
DATA_SIZES = re.compile(r"(?im)^ *(?:data|SSND|data size) *: (\d+) \(should be (\d+)\)")
"""In libsndfile's log of a file that ends early: the bytes of sound that its header states, and those it has."""
STREAMED_SIZE = 0x7F00_0000
"""A program that writes to a pipe cannot know the size, and states at least this."""
MAX_PEAK = 8
"""Lossy codecs and float files overshoot 1 a little. Samples beyond this are on another scale."""


def require_extra() -> None:
    if missing := [name for name in ("soundfile", "soxr") if find_spec(name) is None]:
        raise InputError(
            f"reading audio needs {' and '.join(missing)}",
            fix="install stackfit with its `audio` extra: pip install 'stackfit[audio]'",
        )


@dataclass(frozen=True)
class AudioFile:
    source: str | bytes
    """Its path, or its content."""
    place: str
    """What messages call it."""

    def rate_and_seconds(self) -> tuple[int, float]:
        """From the header alone."""
        with self._opened() as sound:
            return sound.samplerate, sound.frames / sound.samplerate

    def decode(self, rate: int) -> Array:
        """The mean of its channels at this rate, as float32."""
        import soxr

        with self._opened() as sound:
            wave = sound.read(sound.frames, dtype="float32", always_2d=True).mean(1)
        if not len(wave):
            raise InputError("the audio file is empty", fix="replace it or remove it", place=self.place)
        check_scale(wave, self.place)
        resampled: Array = wave if sound.samplerate == rate else soxr.resample(wave, sound.samplerate, rate)
        return resampled

    @contextmanager
    def _opened(self) -> Iterator["SoundFile"]:
        import soundfile

        source = self.source
        try:
            # Given a path, libsndfile would go by its suffix, and would not say why it cannot be opened.
            file = io.BytesIO(source) if isinstance(source, bytes) else os.open(source, os.O_RDONLY)
            with soundfile.SoundFile(file) as sound:
                self._check_length(sound)
                yield sound
        except FileNotFoundError:
            fix = "check the path; in a table it starts from the table's folder"
            raise InputError("there is no such audio file", fix=fix, place=self.place) from None
        except OSError as error:
            raise self._unreadable(str(error.strerror)) from None
        except soundfile.LibsndfileError:
            raise self._unreadable("it is damaged, or in another format") from None

    def _unreadable(self, reason: str) -> InputError:
        fix = "save it again as WAV, FLAC, Ogg or MP3, or remove it"
        return InputError(f"the audio file cannot be read: {reason}", fix=fix, place=self.place)

    def _check_length(self, sound: "SoundFile") -> None:
        if sound.frames == UNKNOWN_LENGTH:
            raise self._unreadable("it does not state its length")
        for sizes in DATA_SIZES.findall(sound.extra_info):
            stated, found = map(int, sizes)
            if found < 0.99 * stated and stated < STREAMED_SIZE:
                raise self._unreadable(f"it ends after {found:,} of its {stated:,} bytes")
        if (seconds := sound.frames / sound.samplerate) > MAX_FILE_SECONDS:
            problem = f"the audio lasts {seconds:,.1f} seconds, and the limit is {MAX_FILE_SECONDS}"
            raise InputError(problem, fix="cut it into shorter clips", place=self.place)
        if (samples := sound.frames * sound.channels) > MAX_FILE_SAMPLES:
            problem = f"the audio has {samples:,} samples in all, and the limit is {MAX_FILE_SAMPLES:,}"
            raise InputError(problem, fix="cut it into shorter clips, or mix it to mono", place=self.place)


def check_scale(wave: Array, place: str) -> None:
    peak = np.abs(wave).max(initial=0)
    if not np.isfinite(peak):
        raise InputError("the audio has a sample that is NaN or infinite", fix="correct it", place=place)
    if peak > MAX_PEAK:
        fix = "scale them to lie between -1 and 1"
        raise InputError(f"the audio has samples as large as {peak:,.0f}", fix=fix, place=place)


def with_length(wave: Array, samples: int) -> Array:
    """A shorter wave with silence after it, or the loudest stretch of a longer one.

    Of stretches that are about as loud, the middle one is taken, which puts a lone sound at the centre.

    >>> with_length(np.array([0, 0, 0, 0, 1, 0, 0.0]), 3), with_length(np.array([1.0]), 3)
    (array([0., 1., 0.]), array([1., 0., 0.]))
    """
    if len(wave) <= samples:
        return np.pad(wave, (0, samples - len(wave)))
    totals = np.concatenate([[0], np.cumsum(np.square(wave), dtype=np.float64)])
    energies = totals[samples:] - totals[:-samples]
    loudest = np.flatnonzero(energies >= 0.99 * energies.max())
    start = loudest[len(loudest) // 2]
    return wave[start : start + samples]
