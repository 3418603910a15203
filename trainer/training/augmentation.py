"""Random changes to a training batch, drawn from the seed of its step."""

from dataclasses import replace

import torch
from torch import Tensor

from layers.runtime.batch import Batch
from trainer.config.data import AugmentConfig
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Tokens
from trainer.data.encoding import Encoding


class Augmenter:
    def __init__(self, encoding: Encoding, config: AugmentConfig) -> None:
        self.config = config
        moves = config.flip or config.shift > 0
        self.images = [encoder.name for encoder in encoding.inputs if moves and isinstance(encoder, Images)]
        self.tokens = [
            encoder.name for encoder in encoding.inputs if config.unknown and isinstance(encoder, Tokens)
        ]

    def __call__(self, batch: Batch) -> Batch:
        if not self.images and not self.tokens:
            return batch
        changed = {name: self._moved(batch.inputs[name]) for name in self.images}
        changed |= {name: self._obscured(batch.inputs[name]) for name in self.tokens}
        return replace(batch, inputs={**batch.inputs, **changed})

    def _moved(self, images: Tensor) -> Tensor:
        """Shift each image, repeating its edge pixels, and mirror half of them from left to right."""
        count, device = len(images), images.device
        if images.dtype != torch.uint8:  # `gather` lacks wider unsigned types
            images = images.float()

        def shifted(size: int) -> Tensor:
            reach = round(self.config.shift * size if self.config.shift < 1 else self.config.shift)
            offsets = torch.randint(-reach, reach + 1, (count, 1), device=device)
            return (torch.arange(size, device=device) + offsets).clamp(0, size - 1)

        rows, columns = shifted(images.shape[2]), shifted(images.shape[3])
        if self.config.flip:
            columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
        images = images.gather(2, rows[:, None, :, None].expand(images.shape))
        return images.gather(3, columns[:, None, None, :].expand(images.shape))

    def _obscured(self, codes: Tensor) -> Tensor:
        return codes.masked_fill(torch.rand(codes.shape, device=codes.device) < self.config.unknown, 0)
