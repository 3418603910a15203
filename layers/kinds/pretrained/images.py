"""Published encoders of images."""

import inspect
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from layers.kinds.pretrained.encoders import Comparison, EncoderModule
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.shapes import Shape, fixed


class ImageModule(EncoderModule):
    """Runs a published encoder of images on `(batch, channels, height, width)` of pixels from 0 to 255."""

    scale: Tensor
    offset: Tensor

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__(layer, model)
        colours = layer.card.colours
        assert colours is not None
        self.order = colours.order
        for name, values in (("scale", colours.scale), ("offset", colours.offset)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)
        parameters = inspect.signature(model.forward).parameters
        self.takes_any_size = "interpolate_pos_encoding" in parameters
        self.shuffles_patches = "noise" in parameters and not model.config.mask_ratio

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self._run(pixels)
        if self.output == "pooled" and (summary := self.read_pooler(outputs)) is not None:
            return summary
        hidden: Tensor = outputs.last_hidden_state
        if hidden.ndim == 3:  # (batch, tokens, features), with any class token and registers first
            height, width = self._find_grid(pixels, outputs)
            if self.output == "pooled" and hidden.shape[1] > height * width:
                return hidden[:, 0]
            hidden = hidden[:, -height * width :].mT.unflatten(2, (height, width))
        if self.output == "pooled":
            return hidden.mean((2, 3))
        return hidden if self.output == "map" else hidden.flatten(2).mT

    def _run(self, pixels: Tensor) -> Any:
        options: dict[str, Any] = {"interpolate_pos_encoding": True} if self.takes_any_size else {}
        if self.output != "pooled":
            options["output_hidden_states"] = True
        if self.shuffles_patches:  # it sorts them by this noise, so rising values keep them in place
            patches = torch.arange(math.prod(self._count_patches(pixels)), device=pixels.device)
            options["noise"] = patches.to(pixels.dtype).expand(pixels.shape[0], -1)
        return self.model(pixels[:, self.order] * self.scale + self.offset, **options)

    def _count_patches(self, pixels: Tensor) -> tuple[int, int]:
        patch = getattr(self.model.config, "patch_size", 1)
        height, width = (patch, patch) if isinstance(patch, int) else patch
        return pixels.shape[2] // height, pixels.shape[3] // width

    def _find_grid(self, pixels: Tensor, outputs: Any) -> tuple[int, int]:
        """Find the rows and columns in which the last layer's tokens lie.

        Some models merge their patches, four into one.
        """
        tokens = outputs.last_hidden_state.shape[1]
        if self.card.uses_reported_grid and (maps := getattr(outputs, "reshaped_hidden_states", None)):
            sizes = maps[-1].shape  # with the channels first or last
            return next(
                (sizes[axis], sizes[axis + 1])
                for axis in (2, 1)
                if math.prod(sizes[axis : axis + 2]) == tokens
            )
        height, width = self._count_patches(pixels)
        while height * width > tokens:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
        return height, width

    def compare(self, folder: Path, x: Shape) -> list[Comparison]:
        """Pair each picture's output in a batch with its output alone. Colours were checked when the card was read."""
        pictures = torch.rand(2, *fixed(x)) * torch.tensor([255, 60])[:, None, None, None]
        return [
            (ours, self(picture[None])[0]) for ours, picture in zip(self(pictures), pictures, strict=True)
        ]
