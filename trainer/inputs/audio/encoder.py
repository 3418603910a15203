"""Audio, from files or arrays, decoded once into mono waveforms of one rate and length."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.allocation import allocate
from trainer.data.rows import Array, Field, Indices, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import HasPatches
from trainer.inputs.audio.channels import mix_channels
from trainer.inputs.audio.clips import AudioFile, Header, Mixer, check_scale, pad_or_cut, require_extra
from trainer.inputs.audio.patches import cut_into_patches, find_usual_spectrum, make_noise
from trainer.inputs.audio.rates import choose_rate
from trainer.inputs.audio.settings import AudioAugmentations, AudioConfig, AudioSettings, Sounds
from trainer.inputs.audio.spectrograms import build_audio_layers, draw_spectrogram
from trainer.inputs.base import Augmentation, InputEncoder, Layers
from trainer.inputs.files import FileEncoder, has_file_in_every_row, process_files
from trainer.inputs.measures import Measure
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes

LONGEST_DEFAULT_SECONDS = 10
WHOLE_SHARE = 0.95
"""The default clip length is chosen so that this share of the training clips fit without being cut."""
DEFAULT_SHIFT = 0.1
MOST_ARRAY_CHANNELS = 8
PATCH_GRID = 6, 8
END_MARK = 1e-20
"""An inaudible value that replaces a clip's last sample if it is 0, so that a pretrained layer does not take the clip's
closing silence for padding.
"""
BYTES_PER_SAMPLE, BYTES_PER_RESAMPLED = 8, 28
"""The memory that decoding takes for each sample of a file, and for each sample after resampling."""


class AudioEncoder(FileEncoder, HasPatches, kind="audio"):
    """An input of sound, which the network gets as a waveform: `(samples,)` of float32, from -1 to 1."""

    medium = Sounds

    rate: int
    seconds: float
    averages_channels: bool = False
    """Whether the channels are averaged even where they cancel each other."""
    trusts_header: bool = False
    """Whether a file is read only as far as its first header says."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "audio"

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,) = fields
        config = AudioSettings.of(data).audio
        rate, durations = measure_clips(field, config)
        usual = np.quantile(durations, WHOLE_SHARE, method="higher")
        hundredths = max(math.ceil(round(usual * 100, 6)), 1)
        seconds = config.seconds or min(hundredths / 100, LONGEST_DEFAULT_SECONDS)
        return cls(name=field.name, rate=rate, seconds=seconds)

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> InputEncoder | None:
        if card.medium != "sound":
            return None
        rate, longest = card.preprocessor["sampling_rate"], card.preprocessor.get("chunk_length", math.inf)
        if rate != self.rate and (field.is_array or AudioSettings.of(data).audio.rate):
            raise InputError(
                f"`{card.source.model}` takes sound at {rate:,} Hz", fix="use that `data.audio.rate`"
            )
        return self.clone(card=card, rate=rate, seconds=float(min(self.seconds, longest)))

    @property
    def samples(self) -> int:
        return max(round(self.rate * self.seconds), 1)

    def signature(self) -> Input:
        return Input(shape=[self.samples], rate=self.rate, standardize=False)

    def encode(self, rows: Rows, tally: Tally) -> Array:
        wave_at = self.make_wave_reader(rows)
        waves = allocate((len(rows), self.samples), np.float32)

        def fill(row: int) -> bool:
            """Store one row's waveform, and return whether it was too long."""
            wave = wave_at(row)
            waves[row] = pad_or_cut(wave, self.samples).clip(-1, 1)
            if self.card and self.card.masks_padding:  # the layer takes closing zeros for padding
                end = min(len(wave), self.samples) - 1
                waves[row, end] = waves[row, end] or END_MARK
            return len(wave) > self.samples + 1  # resampling rounds a length

        were_cut = process_files(fill, range(len(rows)), noun="clips", source=rows.table.source)
        tally.shortened[self.name, f"to the loudest {self.seconds:g} s"] += sum(were_cut)
        return waves

    def decoded_bytes(self, rows: Rows) -> Array | int:
        if not has_file_in_every_row(rows, self.name):
            return 0

        def measure(header: Header) -> float:
            resampled = header.seconds * self.rate
            return BYTES_PER_SAMPLE * header.frames * (header.channels + 1) + BYTES_PER_RESAMPLED * resampled

        files = _list_files(rows, self.name, np.arange(len(rows)), self.trusts_header)
        return np.array([sum(map(measure, file.read_headers())) for file in files])

    def make_wave_reader(self, rows: Rows) -> Callable[[int], Array]:
        """Make a function that takes the number of a row and returns its whole waveform, at the encoder's rate."""
        mix: Mixer = (lambda wave: wave.mean(1)) if self.averages_channels else mix_channels
        if self.name in rows.arrays:
            return partial(_read_array_wave, rows, self.name, mix)
        self.require_files(rows)
        files = _list_files(rows, self.name, np.arange(len(rows)), self.trusts_header)
        return lambda row: files[row].decode(self.rate, mix)

    def treatments(self) -> dict[str, str]:
        return {self.name: f"audio of {self.seconds:g} s at {self.rate:,} Hz"}

    def default_layers(self) -> Layers:
        return build_audio_layers(self.rate, self.samples)

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        """Only shift the clips. Masking could hide the one click or tone that gives a clip its label."""
        return {"shift": DEFAULT_SHIFT}

    def augmentation(self, config: AugmentConfig) -> Augmentation | None:
        from trainer.inputs.audio.augmentation import augment_waves

        masks = AudioAugmentations.of(config)
        is_wanted = config.shift or masks.time_mask or masks.frequency_mask
        return partial(augment_waves, shift=config.shift, masks=masks, rate=self.rate) if is_wanted else None

    def ports(self) -> list[Port]:
        meaning = (
            f"a waveform from -1 to 1; mix the channels into one, resample to {self.rate:,} Hz, and keep "
            f"the loudest {self.samples:,} samples or add zeros at the end"
        )
        if self.card and self.card.masks_padding:
            meaning += f"; closing zeros count as padding, so end a clip's own silence with {END_MARK}"
        return [replace(port, meaning=meaning) for port in super().ports()]

    def probe(self, probes: Probes) -> Probe:
        """Make up clips of noise, from silent to loud, to check an export on."""
        noise = probes.random.uniform(-1, 1, (probes.samples, self.samples))
        return {self.name: (noise * np.linspace(0, 1, probes.samples)[:, None] ** 3).astype(np.float32)}

    def preview_picture(self, sample: Array) -> bytes:
        return draw_spectrogram(sample, self.rate)

    def measure(self, field: Field) -> Iterator[Measure]:
        waves = values_of(field)
        yield Measure(
            self.name, pl.Series([float(each.std()) for each in waves], dtype=pl.Float64), "loudness"
        )
        crossings = np.count_nonzero(np.diff(waves > 0), 1) / np.count_nonzero(waves, 1).clip(min=1)
        yield Measure(self.name, pl.Series(crossings * self.rate), "zero crossings a second")

    def find_usual(self, values: Array) -> Array:
        return find_usual_spectrum(values)

    def blank(self, field: Field, usual: Array) -> Array:
        """Give noise with the usual spectrum, and keep any padding. A network has seldom heard perfect silence."""
        return np.where(values_of(field) == 0, np.float32(0), make_noise(usual, self.samples))

    @property
    def patch_grid(self) -> tuple[int, int]:
        return PATCH_GRID

    def keep_patches(self, sample: Array, blank: Array, is_kept: Array) -> Array:
        patches = cut_into_patches(sample - blank[0], self.rate, *self.patch_grid)
        return np.where(blank == 0, blank, blank + np.tensordot(is_kept, patches, 2))


def _list_files(rows: Rows, name: str, chosen: Indices, trusts_header: bool = False) -> list[AudioFile]:
    """List the audio files of the chosen rows, without blanks. Messages name a file given as bytes by its row."""
    require_extra()
    return [
        AudioFile(cell, rows.table.place(row) if isinstance(cell, bytes) else cell, trusts_header)
        for row, cell in zip(chosen.tolist(), rows.column(name)[chosen], strict=True)
        if cell is not None
    ]


def measure_clips(field: TrainingField, config: AudioConfig) -> tuple[int, Array]:
    """Choose the sampling rate for a field of sounds, and measure each training clip in seconds."""
    return (_measure_arrays if field.is_array else _measure_files)(field, config)


def _measure_files(field: TrainingField, config: AudioConfig) -> tuple[int, Array]:
    rates, durations = {}, []
    for file in _list_files(field.rows, field.name, field.training):
        with suppress(InputError):  # encoding reports all the broken files together
            headers = file.read_headers()
            rates[file] = max(each.rate for each in headers)
            durations.append(sum(each.seconds for each in headers))
    return config.rate or choose_rate(rates), np.array(durations or [0])


def _measure_arrays(field: TrainingField, config: AudioConfig) -> tuple[int, Array]:
    """Return `data.audio.rate`, which an array of waveforms needs, and the lengths of the clips in seconds."""
    if config.rate is None:
        problem = f"`{field.name}` holds waveforms, which do not tell their rate"
        raise InputError(problem, fix="set `data.audio.rate`", key=("data", "types", field.name))
    lengths = field.lengths if field.lengths is not None else np.array(values_of(field.array).shape[1:2])
    return config.rate, lengths / config.rate


def _read_array_wave(rows: Rows, name: str, mix: Mixer, row: int) -> Array:
    """Take one row of an array as a mono waveform at the model's rate. 16-bit integers are scaled as in a WAV file."""
    field = rows.arrays[name]
    wave = field[np.array([row])].values if isinstance(field, Ragged) else field[row]
    if wave.ndim > 2 or (wave.ndim == 2 and not 1 <= wave.shape[1] <= MOST_ARRAY_CHANNELS):
        fix = f"give each clip the shape (samples,), or (samples, channels) with up to {MOST_ARRAY_CHANNELS}"
        raise InputError(f"`{name}` holds a clip of shape {wave.shape}", fix=fix, place=rows.table.source)
    scaled = wave / 2**15 if wave.dtype == np.int16 else wave
    check_scale(scaled, rows.table.place(row))
    mono: Array = mix(scaled.astype(np.result_type(scaled, 0.0))) if wave.ndim == 2 else scaled
    return mono.astype(np.float32)
