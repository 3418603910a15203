"""A published encoder as a module from a prepared input to the layer's output."""

import inspect
import math
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layers.base import Param
from layers.errors import InputError
from layers.kinds.pretrained import hub
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape, fixed, is_ragged


class EncoderModule(nn.Module):
    def __init__(self, layer: PublishedEncoder) -> None:
        super().__init__()
        self.card, self.output = layer.card, layer.output
        self.model = hub.blank_encoder(layer.model, layer.card.config)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if hasattr(module, "running_mean"):
                module.eval()
        return self


class TextModule(EncoderModule):
    """From `(batch, pieces)` of codes, and a mask of the real ones."""

    def __init__(self, layer: PublishedEncoder) -> None:
        super().__init__(layer)
        assert layer.card.tokenizer is not None
        self.tokenizer = layer.card.tokenizer

    def forward(self, codes: Tensor, mask: Tensor) -> Tensor:
        hidden = self._hidden(codes, mask)
        return hidden if self.output == "steps" else self._pooled(hidden, mask)

    def _hidden(self, codes: Tensor, mask: Tensor) -> Tensor:
        """The model sees as many positions as the longest text has, however wide the padding is."""
        width: Any = mask.long().sum(1).max().clamp(2, self.tokenizer.limit).item()
        torch._check(width >= 2)
        torch._check(width <= self.tokenizer.limit)
        positions, own = (torch.arange(size, device=codes.device) for size in (width, codes.shape[1]))
        columns = positions.clamp(max=codes.shape[1] - 1)
        is_real = mask.index_select(1, columns) & (positions == columns)
        hidden: Tensor = self.model(
            input_ids=torch.where(is_real, codes.index_select(1, columns), self.tokenizer.padding),
            attention_mask=(is_real | (positions == 0)).long(),  # a text may have no piece at all
        ).last_hidden_state
        return hidden.index_select(1, own.clamp(max=width - 1))

    def _pooled(self, hidden: Tensor, mask: Tensor) -> Tensor:
        if self.card.pools_first:
            return hidden[:, 0]
        return torch.where(mask[..., None], hidden, 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class WordsModule(TextModule):
    """From `(batch, words, pieces)` of codes plus 1, with 0 for no piece. A word's value is its first piece's."""

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        tokenizer = self.tokenizer
        pieces = torch.where(mask[..., None], words, 0).long()
        is_piece = (pieces > 0).flatten(1)
        places = is_piece.long().cumsum(1) - 1 + len(tokenizer.opening)
        ends = is_piece.long().sum(1, keepdim=True) + len(tokenizer.opening)

        spare = tokenizer.limit  # what is no piece goes to this column, past every text
        codes = pieces.new_zeros(pieces.shape[0], spare + 1)
        codes = codes.scatter(1, torch.where(is_piece, places, spare), pieces.flatten(1) - 1)
        positions = torch.arange(spare + 1, device=words.device)
        for offset, mark in enumerate(tokenizer.opening):
            codes = torch.where(positions == offset, mark, codes)
        for offset, mark in enumerate(tokenizer.closing):
            codes = torch.where(positions == ends + offset, mark, codes)
        is_real = positions < ends + len(tokenizer.closing)

        hidden = self._hidden(codes, is_real)
        if self.output == "pooled":
            return self._pooled(hidden, is_real)
        has_pieces = pieces[..., :1] > 0
        firsts = torch.where(has_pieces, places.reshape(pieces.shape)[..., :1], 0)
        return torch.where(has_pieces, hidden.gather(1, firsts.expand(-1, -1, hidden.shape[2])), 0)


class ImageModule(EncoderModule):
    """From pixels of 0 to 255."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, layer: PublishedEncoder) -> None:
        super().__init__(layer)
        settings = layer.card.preprocessor
        factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        is_normalised = settings.get("do_normalize", False)
        for name, key, plain in (("mean", "image_mean", 0.0), ("deviation", "image_std", 1.0)):
            values = torch.tensor(settings[key] if is_normalised else plain).reshape(-1, 1, 1) / factor
            self.register_buffer(name, values, persistent=False)
        can_adapt = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if can_adapt else {}

    def forward(self, pixels: Tensor) -> Tensor:
        hidden: Tensor = self.model((pixels - self.mean) / self.deviation, **self.options).last_hidden_state
        summary = None
        if hidden.ndim == 3:  # (batch, tokens, features), with any class token and registers first
            height, width = self._grid(pixels.shape[2], pixels.shape[3], hidden.shape[1])
            summary = hidden[:, 0] if hidden.shape[1] > height * width else None
            hidden = hidden[:, -height * width :].mT.unflatten(2, (height, width))
        if self.output == "pooled":
            return hidden.mean((2, 3)) if summary is None else summary
        return hidden if self.output == "map" else hidden.flatten(2).mT

    def _grid(self, height: int, width: int, tokens: int) -> tuple[int, int]:
        """Models such as Swin merge their patches, four into one."""
        patch = getattr(self.model.config, "patch_size", 1)
        height, width = height // patch, width // patch
        while height * width > tokens:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
        return height, width


class SoundModule(EncoderModule):
    """From a waveform at the model's rate."""

    fourier: Tensor
    mel_filters: Tensor

    def __init__(self, layer: PublishedEncoder) -> None:
        super().__init__(layer)
        self.extractor = hub.preprocessor(layer.model, layer.card.preprocessor)
        self.takes_spectra = hasattr(self.extractor, "mel_filters")
        if self.takes_spectra:
            size = self.extractor.n_fft
            waves = torch.fft.rfft(torch.diag(torch.hann_window(size, dtype=torch.float64))).T
            fourier = torch.cat([waves.real, waves.imag])[:, None].float()
            self.register_buffer("fourier", fourier, persistent=False)
            self.register_buffer(
                "mel_filters", torch.tensor(self.extractor.mel_filters.T).float(), persistent=False
            )

    def forward(self, wave: Tensor) -> Tensor:
        hidden: Tensor
        if self.takes_spectra:
            hidden = self.model(self._log_mel(wave)).last_hidden_state
            hidden = hidden[:, : math.ceil(hidden.shape[1] * wave.shape[1] / self.extractor.n_samples)]
        else:
            if self.extractor.do_normalize:
                centred = wave - wave.mean(1, keepdim=True)
                wave = centred / (centred.square().mean(1, keepdim=True) + 1e-7).sqrt()
            hidden = self.model(wave).last_hidden_state
        return hidden if self.output == "steps" else torch.mean(hidden, 1)

    def _log_mel(self, wave: Tensor) -> Tensor:
        """Whisper's: of 30 seconds, within 80 dB of the loudest cell, and scaled to about -1 to 1."""
        half = self.extractor.n_fft // 2
        padded = F.pad(
            F.pad(wave, (0, self.extractor.n_samples - wave.shape[1]))[:, None], (half, half), "reflect"
        )
        real, imaginary = F.conv1d(padded, self.fourier, stride=self.extractor.hop_length)[..., :-1].chunk(
            2, 1
        )
        logs = (self.mel_filters @ (real.square() + imaginary.square())).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4


def blank_module(layer: PublishedEncoder, x: Shape) -> EncoderModule:
    """Only the weights that are to be fine-tuned need gradients."""
    for_text = TextModule if len(x) == 1 else WordsModule
    module = {"text": for_text, "images": ImageModule, "sound": SoundModule}[layer.card.medium](layer)
    if layer.card.medium == "sound":  # these draw from NumPy's generator, so resuming would not be exact
        module.model.config.apply_spec_augment, module.model.config.layerdrop = False, 0.0
    weights = list(module.parameters())
    first_learnt = len(weights) if layer.frozen else 0
    if layer.unfreeze:
        lists = (each for each in module.modules() if isinstance(each, nn.ModuleList))
        blocks = max(
            lists, key=lambda each: sum(map(Tensor.numel, each.parameters())), default=nn.ModuleList()
        )
        if layer.unfreeze > len(blocks):
            fix = "use fewer, or `frozen: false` for the whole model"
            raise InputError(f"`{layer.model}` has {len(blocks)} blocks", fix=fix, key=("unfreeze",))
        first = next(blocks[-layer.unfreeze].parameters())
        first_learnt = next(index for index, each in enumerate(weights) if each is first)
    for weight in weights[:first_learnt]:
        weight.requires_grad_(False)
    return module.eval()


def example_inputs(x: Shape) -> tuple[Tensor, ...]:
    if not is_ragged(x):
        return (torch.zeros(2, *fixed(x)),)
    mask = torch.ones(2, 3, dtype=torch.bool)
    if len(x) == 1:
        return mask.long(), mask
    return F.pad(mask[..., None].float(), (0, fixed(x[1:])[0] - 1)), mask  # words of one piece


def try_out(layer: PublishedEncoder, x: Shape) -> tuple[Shape, dict[str, Param]]:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        module = blank_module(layer, x)
        try:
            shape: Shape = tuple(module(*example_inputs(x)).shape[1:])
        except Exception as error:  # each model has its own ways to refuse an input
            problem = f"`{layer.model}` cannot take this input: {str(error).splitlines()[0][:160]}"
            raise InputError(
                problem, fix="change `data.image.size` or `data.audio.seconds`, or the model"
            ) from None
    stored = module.state_dict().keys()
    params = {
        name: Param(tuple(tensor.shape), role="learnt" if tensor.requires_grad else "fixed")
        for name, tensor in (*module.named_parameters(), *module.named_buffers())
        if name in stored
    }
    return (None, shape[-1]) if is_ragged(x) and layer.output == "steps" else shape, params
