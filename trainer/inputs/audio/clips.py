"""Audio files as mono waveforms of one rate and length."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from layers.errors import InputError
from trainer.data.rows import Array
from trainer.inputs.audio.channels import mix_channels
from trainer.inputs.audio.containers import split_recordings

if TYPE_CHECKING:
    from soundfile import SoundFile

MAX_FILE_SECONDS = 600
MAX_FILE_SAMPLES = 250_000_000
"""The most samples that an audio file may hold, in all its channels together."""
UNKNOWN_LENGTH = 2**63 - 1
"""The number of frames that libsndfile reports for a stream that was never finished."""
DATA_SIZES = re.compile(r"(?im)^ *(?:data|SSND|data size) *: (\d+) \(should be (\d+)\)")
"""Matches the line of libsndfile's log about a truncated file. The groups are the stated and the actual bytes of audio.
"""
STREAMED_SIZE = 0x7F00_0000
"""A header that states this many bytes or more holds a placeholder, written by a program that could not know the size.
"""
MOST_UPSAMPLING = 2**16
"""The largest factor by which a clip's rate may be raised, since soxr has a limit."""
MAX_PEAK = 8
"""Samples beyond this are not on the scale from -1 to 1. Lossy codecs and float files overshoot 1 a little."""

Mixer = Callable[[Array], Array]
"""A function that mixes `(samples, channels)` into `(samples,)`."""


def require_extra() -> None:
    if missing := [name for name in ("soundfile", "soxr") if find_spec(name) is None]:
        raise InputError(
            f"reading audio needs {' and '.join(missing)}",
            fix="install stackfit with its `audio` extra: pip install 'stackfit[audio]'",
        )


class Header(NamedTuple):
    """The rate, the length and the channels that one recording in an audio file states."""

    rate: int
    frames: int
    channels: int

    @property
    def seconds(self) -> float:
        return self.frames / self.rate


@dataclass(frozen=True)
class AudioFile:
    source: str | bytes
    """The file's path, or its content."""
    place: str
    """What messages call the file."""
    trusts_header: bool = False
    """Whether reading stops at the length that the first header states, or that libsndfile estimates."""

    def read_headers(self) -> list[Header]:
        """Read the header of each recording in the file, without decoding. Files joined end to end have several."""
        with self._explain_errors():
            return self._read_checked_headers(self._read_recordings())

    def decode(self, rate: int, mix: Mixer = mix_channels) -> Array:
        """Decode all the file's sound into one channel of float32, resampled to `rate`."""
        import soxr

        waves = []
        with self._explain_errors():
            recordings = self._read_recordings()
            for recording, header in zip(recordings, self._read_checked_headers(recordings), strict=True):
                with _open(recording) as sound:
                    channels = sound.read(header.frames, dtype="float32", always_2d=True)
                if rate > MOST_UPSAMPLING * header.rate:
                    raise self._make_unreadable_error(f"its rate is only {header.rate:,} Hz")
                check_scale(channels, self.place)
                if len(wave := mix(channels)):
                    waves.append(wave if header.rate == rate else soxr.resample(wave, header.rate, rate))
        if not waves:
            raise InputError("the audio file is empty", fix="replace it or remove it", place=self.place)
        return np.concatenate(waves)

    def _read_recordings(self) -> list[bytes]:
        content = self.source if isinstance(self.source, bytes) else Path(self.source).read_bytes()
        try:
            return [content] if self.trusts_header else split_recordings(content)
        except ValueError as error:
            raise self._make_unreadable_error(str(error)) from None

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        import soundfile

        try:
            yield
        except FileNotFoundError:
            fix = "check the path; in a table it starts from the table's folder"
            raise InputError("there is no such audio file", fix=fix, place=self.place) from None
        except OSError as error:
            raise self._make_unreadable_error(str(error.strerror)) from None
        except soundfile.LibsndfileError:
            raise self._make_unreadable_error("it is damaged, or in another format") from None

    def _make_unreadable_error(self, reason: str) -> InputError:
        fix = "save it again as WAV, FLAC, Ogg or MP3, or remove it"
        return InputError(f"the audio file cannot be read: {reason}", fix=fix, place=self.place)

    def _read_checked_headers(self, recordings: list[bytes]) -> list[Header]:
        headers = list(map(self._read_header, recordings))
        if (seconds := sum(each.seconds for each in headers)) > MAX_FILE_SECONDS:
            problem = f"the audio lasts {seconds:,.1f} seconds, and the limit is {MAX_FILE_SECONDS}"
            raise InputError(problem, fix="cut it into shorter clips", place=self.place)
        if (samples := sum(each.frames * each.channels for each in headers)) > MAX_FILE_SAMPLES:
            problem = f"the audio has {samples:,} samples in all, and the limit is {MAX_FILE_SAMPLES:,}"
            raise InputError(problem, fix="cut it into shorter clips, or mix it to mono", place=self.place)
        return headers

    def _read_header(self, recording: bytes) -> Header:
        """Read a recording's header, and raise `InputError` if the recording is cut short of the size stated there.

        A size larger than any clip could have is accepted: a program that writes to a pipe cannot know the real one.
        """
        with _open(recording) as sound:
            header, log = Header(sound.samplerate, sound.frames, sound.channels), sound.extra_info
        if header.frames == UNKNOWN_LENGTH:
            raise self._make_unreadable_error("it does not state its length")
        for sizes in DATA_SIZES.findall(log):
            stated, found = map(int, sizes)
            is_streamed = stated >= STREAMED_SIZE or header.seconds * stated > MAX_FILE_SECONDS * found
            if found < 0.99 * stated and not is_streamed:
                problem = (
                    f"the audio file ends after {found:,} of its {stated:,} bytes, as its header counts them"
                )
                fix = "fetch it again; if it is whole, mend its header with `ffmpeg -i clip.wav mended.wav`"
                raise InputError(problem, fix=fix, place=self.place)
        return header


class _Content(io.BytesIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Seek, but return -1 if a damaged header points before the start: libsndfile passes on no exception."""
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1


def _open(recording: bytes) -> "SoundFile":
    import soundfile

    return soundfile.SoundFile(_Content(recording))


def check_scale(wave: Array, place: str) -> None:
    """Raise `InputError` for a waveform that is not finite, or that reaches far beyond the range from -1 to 1."""
    peak = np.maximum(wave.max(initial=0), -float(wave.min(initial=0)))
    if not np.isfinite(peak):
        raise InputError("the audio has a sample that is NaN or infinite", fix="correct it", place=place)
    if peak > MAX_PEAK:
        fix = "scale them to lie between -1 and 1"
        raise InputError(f"the audio has samples as large as {peak:,.0f}", fix=fix, place=place)


def pad_or_cut(wave: Array, samples: int) -> Array:
    """Bring a waveform to a length: add silence after a shorter one, and keep the loudest stretch of a longer one.

    Of stretches that are about as loud, the middle one is taken, which puts a lone sound at the centre.

    >>> pad_or_cut(np.array([0, 0, 0, 0, 1, 0, 0.0]), 3), pad_or_cut(np.array([1.0]), 3)
    (array([0., 1., 0.]), array([1., 0., 0.]))
    """
    if len(wave) <= samples:
        return np.pad(wave, (0, samples - len(wave)))
    totals = np.concatenate([[0], np.cumsum(np.square(wave), dtype=np.float64)])
    energies = totals[samples:] - totals[:-samples]
    loudest = np.flatnonzero(energies >= 0.99 * energies.max())
    start = loudest[len(loudest) // 2]
    return wave[start : start + samples]
