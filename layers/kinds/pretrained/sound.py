"""Published encoders of sound, with their feature extractors rewritten in torch so that they can be exported."""

import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.pretrained.encoders import Comparison, EncoderModule, average_real_steps
from layers.kinds.pretrained.library import build_preprocessor
from layers.kinds.pretrained.padding import (
    add_padding_hooks,
    flag_real_frames,
    ignore_padding,
    standardize_real,
)
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape, fixed

EPSILON = 1e-7
"""What transformers' feature extractors add to a clip's variance before they divide by its root."""


class SoundModule(EncoderModule):
    """Runs a pretrained audio encoder on waveforms at the model's sample rate.

    If the model masks padding, trailing zeros count as padding, and its frames are zeros with `output: steps`.
    """

    fourier: Tensor
    mel_filters: Tensor

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__(layer, model)
        # These draw from NumPy's generator, so resuming would not be exact.
        model.config.apply_spec_augment, model.config.layerdrop = False, 0.0
        self.extractor = build_preprocessor(layer.model, layer.card.preprocessor)
        self.takes_spectra = hasattr(self.extractor, "mel_filters")
        self.shortest = 1
        """How many samples make one of the model's frames. A shorter clip keeps padding up to this length."""
        if self.takes_spectra:
            window = torch.hann_window(self.extractor.n_fft, dtype=torch.float64)
            waves = torch.fft.rfft(torch.diag(window)).T
            fourier = torch.cat([waves.real, waves.imag])[:, None].float()
            self.register_buffer("fourier", fourier, persistent=False)
            filters = torch.tensor(self.extractor.mel_filters.T).float()
            self.register_buffer("mel_filters", filters, persistent=False)
        elif self.card.masks_padding:
            add_padding_hooks(model)
            convolutions = list(zip(model.config.conv_kernel, model.config.conv_stride, strict=True))
            for kernel, stride in reversed(convolutions):
                self.shortest = (self.shortest - 1) * stride + kernel

    def forward(self, wave: Tensor) -> Tensor:
        hidden, is_real = (self._read_spectra if self.takes_spectra else self._read_waves)(wave)
        if is_real is None:
            return hidden if self.output == "steps" else hidden.mean(1)
        if self.output == "steps":
            return torch.where(is_real[..., None], hidden, 0)
        return average_real_steps(hidden, is_real)

    def _find_lengths(self, wave: Tensor) -> Tensor | None:
        """Count each clip's samples before its padding, or return `None` if no sample is to be taken for padding."""
        if not self.card.masks_padding:
            return None
        counts = torch.arange(1, wave.shape[1] + 1, device=wave.device)
        lengths = torch.where(wave != 0, counts, 0).amax(1).clamp(min=self.shortest)
        return lengths if torch.compiler.is_exporting() or (lengths < wave.shape[1]).any() else None

    def _read_waves(self, wave: Tensor) -> tuple[Tensor, Tensor | None]:
        """Run a model that takes waveforms.

        Returns its frames, and a mask of the real ones, or `None` if all are real.
        """
        if (lengths := self._find_lengths(wave)) is None:
            is_real = torch.ones_like(wave, dtype=torch.bool)
            return self.model(self._normalize(wave, is_real)).last_hidden_state, None
        is_real = torch.arange(wave.shape[1], device=wave.device) < lengths[:, None]
        with ignore_padding(wave.shape[1], lengths):
            outputs = self.model(self._normalize(wave, is_real), attention_mask=is_real.long())
            hidden = outputs.last_hidden_state
            return hidden, flag_real_frames(hidden.shape[1])

    def _normalize(self, wave: Tensor, is_real: Tensor) -> Tensor:
        if not self.extractor.do_normalize:
            return wave
        return standardize_real(wave[:, None], is_real[:, None], EPSILON)[:, 0]

    def _read_spectra(self, wave: Tensor) -> tuple[Tensor, Tensor | None]:
        """Run Whisper, whose input is always 30 seconds long. Return the frames that the batch spans, and a mask of
        those that are not padding.
        """
        hidden = self.model(self._compute_log_mel(wave)).last_hidden_state
        hop = self.extractor.n_samples // hidden.shape[1]
        starts = torch.arange(0, wave.shape[1], hop, device=wave.device)
        lengths = self._find_lengths(wave)
        return hidden[:, : len(starts)], None if lengths is None else starts < lengths[:, None]

    def _compute_log_mel(self, wave: Tensor) -> Tensor:
        """Compute Whisper's log-mel spectrogram: within 80 dB of the loudest cell, and scaled to about -1 to 1."""
        half = self.extractor.n_fft // 2
        whole = F.pad(wave, (0, self.extractor.n_samples - wave.shape[1]))[:, None]
        spectra = F.conv1d(
            F.pad(whole, (half, half), "reflect"), self.fourier, stride=self.extractor.hop_length
        )
        real, imaginary = spectra[..., :-1].chunk(2, 1)
        logs = (self.mel_filters @ (real.square() + imaginary.square())).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def compare(self, folder: Path, x: Shape) -> list[Comparison]:
        rate = self.extractor.sampling_rate
        samples = min(fixed(x)[0], rate)
        clips = [torch.rand(length) - 0.4 for length in (samples, max(samples // 3, self.shortest))]
        pairs = []
        for ours, clip in zip(self(torch.nn.utils.rnn.pad_sequence(clips, True)), clips, strict=True):
            fed = self.extractor(clip.numpy(), sampling_rate=rate, return_tensors="pt")
            (frames,) = self.model(**fed).last_hidden_state
            if self.takes_spectra:
                frames = frames[: math.ceil(len(frames) * len(clip) / self.extractor.n_samples)]
            pairs.append((ours[: len(frames)], frames) if self.output == "steps" else (ours, frames.mean(0)))
        return pairs
