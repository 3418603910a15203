"""Sounds that keep their own lengths, so that nothing of what is said in them is cut."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField
from trainer.data.tally import Tally
from trainer.inputs.abilities import ChangesLengths, SequenceAugmentation
from trainer.inputs.audio.encoder import AudioEncoder, measure_clips
from trainer.inputs.audio.settings import AudioAugmentations, AudioSettings, Sounds
from trainer.inputs.audio.spectrograms import draw_spectrogram
from trainer.inputs.base import InputEncoder, Layers, load_packaged_body
from trainer.inputs.files import FileEncoder, process_files
from trainer.inputs.measures import Measure
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes
from trainer.tasks.sequence.settings import SequenceAugmentations

PROBE_SAMPLES_PER_STEP = 211


class SpeechEncoder(FileEncoder, ChangesLengths, kind="speech"):
    """An input of whole sounds, which the network gets as `(time, 1)` of float32, from -1 to 1."""

    medium = Sounds

    rate: int
    longest: float
    """The seconds of the longest training clip."""

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,) = fields
        rate, durations = measure_clips(field, AudioSettings.of(data).audio)
        return cls(name=field.name, rate=rate, longest=math.ceil(100 * durations.max()) / 100)

    @property
    def _clips(self) -> AudioEncoder:
        """The encoder that decodes the same sounds, and pads them to the longest training clip."""
        return AudioEncoder(name=self.name, rate=self.rate, seconds=self.longest)

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> InputEncoder | None:
        seconds = AudioSettings.of(data).audio.seconds or self.longest
        return self._clips.clone(seconds=seconds).prepared_for(card, field, data)

    def signature(self) -> Input:
        return Input(shape=[None, 1], rate=self.rate, standardize=False)

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        read = self._clips.make_wave_reader(rows)
        waves = process_files(read, range(len(rows)), noun="clips", source=rows.table.source)
        values = np.concatenate([np.empty(0, np.float32), *waves])
        return Ragged(values.clip(-1, 1, out=values)[:, None], np.array(list(map(len, waves)), np.intp))

    def decoded_bytes(self, rows: Rows) -> Array | int:
        return self._clips.decoded_bytes(rows)

    def treatments(self) -> dict[str, str]:
        return {self.name: f"audio of any length at {self.rate:,} Hz, up to {self.longest:g} s in training"}

    def default_layers(self) -> Layers:
        return [*load_packaged_body("ctc_speech"), "global_pool"]

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        return {"stretch": 0.12}

    def sequence_augmentation(self, config: AugmentConfig) -> SequenceAugmentation | None:
        from trainer.tasks.sequence.stretching import stretch_waves

        share, masks = SequenceAugmentations.of(config).stretch, AudioAugmentations.of(config)
        is_wanted = share or masks.time_mask or masks.frequency_mask
        return partial(stretch_waves, share=share, masks=masks, rate=self.rate) if is_wanted else None

    def ports(self) -> list[Port]:
        meaning = f"a waveform from -1 to 1; mix the channels into one, and resample to {self.rate:,} Hz"
        return [replace(port, meaning=meaning) for port in super().ports()]

    def probe(self, probes: Probes) -> Probe:
        lengths = probes.lengths * PROBE_SAMPLES_PER_STEP
        return {
            self.name: Ragged(probes.random.uniform(-0.3, 0.3, lengths.sum()).astype(np.float32), lengths)
        }

    def measure(self, field: Field) -> Iterator[Measure]:
        assert isinstance(field, Ragged)
        yield Measure(self.name, pl.Series(field.lengths / self.rate), "seconds")
        yield Measure(
            self.name, pl.Series([float(each.std()) for each in field.unpack()], dtype=pl.Float64), "loudness"
        )

    def preview_picture(self, sample: Array) -> bytes:
        return draw_spectrogram(sample[:, 0], self.rate)
