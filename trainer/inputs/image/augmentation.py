"""Random changes to a training batch of images."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from trainer.inputs.image.pictures import LUMA

ERASED_AREA = (0.02, 1 / 3)
"""The least and the greatest share of an image that is painted over, as in torchvision's `RandomErasing`."""


class ImageWarp:
    """A random crop, turn, shift and flip for each image of a batch of `(batch, channels, height, width)`."""

    def __init__(self, images: Tensor, *, shift: float, flip: bool, crop: float, rotate: float) -> None:
        self._grid = _draw_grid(images, crop, rotate) if crop < 1 or rotate else None
        self._places = _draw_shifts(images, shift, flip=flip) if flip or shift else None

    def move_input(self, values: Tensor) -> Tensor:
        """Move the images. The gap that a turn or a shift leaves is filled with the edge pixels."""
        return self._shift(self._resample(values, "bilinear"))

    def move_overlay(self, classes: Tensor, ignore_index: int) -> Tensor:
        moved = self._resample(classes[:, None], "nearest")
        if self._grid is not None:
            moved = moved.masked_fill((self._grid.abs() > 1).any(3)[:, None], ignore_index)
        moved = self._shift(moved)[:, 0].to(classes.dtype)
        if self._places is None:
            return moved
        rows, columns = self._places
        height, width = classes.shape[1:]
        is_row_outside = (rows < 0) | (rows >= height)
        is_column_outside = (columns < 0) | (columns >= width)
        return moved.masked_fill(is_row_outside[:, :, None] | is_column_outside[:, None, :], ignore_index)

    def _resample(self, images: Tensor, mode: str) -> Tensor:
        if self._grid is None:
            return images
        pixels = images if images.is_floating_point() else images.float()
        grid = self._grid.to(pixels.dtype)
        return functional.grid_sample(pixels, grid, mode, padding_mode="border", align_corners=False)

    def _shift(self, images: Tensor) -> Tensor:
        if self._places is None:
            return images
        if images.dtype != torch.uint8:  # `gather` lacks wider unsigned types
            images = images.float()
        rows, columns = self._places
        height, width = images.shape[2:]
        images = images.gather(2, rows.clamp(0, height - 1)[:, None, :, None].expand(images.shape))
        return images.gather(3, columns.clamp(0, width - 1)[:, None, None, :].expand(images.shape))


def _draw_grid(images: Tensor, least_area: float, degrees: float) -> Tensor:
    """Draw a grid for `grid_sample` that enlarges a random part of each image, in its proportions, and turns it.

    One grid does both, so that the pixels are interpolated only once.
    """
    count, device = len(images), images.device
    side = torch.empty(count, 1, device=device).uniform_(least_area, 1).sqrt()
    centre = (1 - side) * torch.empty(count, 2, device=device).uniform_(-1, 1)
    linear = (
        side[:, :, None] * _draw_turns(images, degrees) if degrees else torch.diag_embed(side.expand(-1, 2))
    )
    transforms = torch.cat([linear, centre[:, :, None]], dim=2)
    return functional.affine_grid(transforms, list(images.shape), align_corners=False)


def _draw_turns(images: Tensor, degrees: float) -> Tensor:
    """Draw `(batch, 2, 2)` rotations for a grid whose axes both run from -1 to 1, whatever the images' proportions."""
    angles = torch.empty(len(images), device=images.device).uniform_(-1, 1) * math.radians(degrees)
    cos, sin, aspect = angles.cos(), angles.sin(), images.shape[3] / images.shape[2]
    return torch.stack([cos, -sin / aspect, sin * aspect, cos], 1).view(-1, 2, 2)


def _draw_shifts(images: Tensor, shift: float, *, flip: bool) -> tuple[Tensor, Tensor]:
    """Draw a random shift and flip for each image, as the source index of each output row and column.

    The indices may lie outside the image.
    """
    count, device = len(images), images.device

    def draw_shift(size: int) -> Tensor:
        reach = round(shift * size if shift < 1 else shift)
        return torch.arange(size, device=device) + torch.randint(-reach, reach + 1, (count, 1), device=device)

    rows, columns = draw_shift(images.shape[2]), draw_shift(images.shape[3])
    if flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    return rows, columns


def jitter_colours(images: Tensor, strength: float, black: float, white: float | None) -> Tensor:
    """Scale each image's brightness, contrast and saturation by random factors within `strength` of 1.

    Brightness is measured from `black`. If there is a `white`, the pixels are kept between the two. Only images of
    three channels have a saturation. Missing pixels stay missing.
    """
    pixels = images if images.is_floating_point() else images.float()
    factors = pixels.new_empty(3, len(images), 1, 1, 1).uniform_(1 - strength, 1 + strength)
    brightness, contrast, saturation = factors
    pixels = black + (pixels - black) * brightness
    is_rgb = images.shape[1] == len(LUMA)
    grey = (pixels * pixels.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True) if is_rgb else pixels
    if is_rgb:
        pixels = torch.where(grey.isnan(), pixels, grey.lerp(pixels, saturation))
    mean = grey.nanmean((2, 3), keepdim=True)
    pixels = torch.where(mean.isnan(), pixels, mean.lerp(pixels, contrast))
    return pixels if white is None else pixels.clamp(black, white)


def erase_rectangles(images: Tensor, share: float) -> Tensor:
    """Paint a random rectangle over `share` of the images. Its colour is the image's mean, which suits any scale."""
    pixels = images if images.is_floating_point() else images.float()
    count, device = len(images), images.device
    area = torch.empty(count, 1, device=device).uniform_(*ERASED_AREA)
    aspect = 3 ** torch.empty(count, 1, device=device).uniform_(-1, 1)

    def draw_span(size: int, extent: Tensor) -> Tensor:
        length = (extent * size).round().clamp(1, size)
        start = (torch.rand(count, 1, device=device) * (size - length + 1)).floor()
        places = torch.arange(size, device=device)
        return (places >= start) & (places < start + length)

    rows = draw_span(images.shape[2], (area * aspect).sqrt()) & (torch.rand(count, 1, device=device) < share)
    columns = draw_span(images.shape[3], (area / aspect).sqrt())
    is_erased = rows[:, None, :, None] & columns[:, None, None, :]
    return torch.where(is_erased, pixels.mean((2, 3), keepdim=True), pixels)
