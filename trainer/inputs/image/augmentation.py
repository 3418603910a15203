"""Random changes to a training batch of images."""

import torch
from torch import Tensor
from torch.nn import functional

from trainer.config.data import AugmentConfig

ERASED_AREA = (0.02, 1 / 3)
"""The least and the greatest share of an image, as in torchvision's `RandomErasing`."""


def augmented(images: Tensor, config: AugmentConfig) -> Tensor:
    """`images` is `(batch, channels, height, width)`."""
    if config.crop < 1:
        images = cropped(images, config.crop)
    if config.flip or config.shift:
        images = moved(images, config)
    return erased(images, config.erase) if config.erase else images


def cropped(images: Tensor, least_area: float) -> Tensor:
    """A random part of each image, of the same proportions, enlarged to the whole size."""
    pixels = images if images.is_floating_point() else images.float()
    side = pixels.new_empty(len(images), 1).uniform_(least_area, 1).sqrt()
    centre = (1 - side) * pixels.new_empty(len(images), 2).uniform_(-1, 1)
    transforms = torch.cat([torch.diag_embed(side.expand(-1, 2)), centre[:, :, None]], dim=2)
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def erased(images: Tensor, share: float) -> Tensor:
    """In that share of the images, a rectangle takes the image's mean colour, which suits any scale of pixels."""
    pixels = images if images.is_floating_point() else images.float()
    count, device = len(images), images.device
    area = torch.empty(count, 1, device=device).uniform_(*ERASED_AREA)
    aspect = 3 ** torch.empty(count, 1, device=device).uniform_(-1, 1)

    def covered(size: int, extent: Tensor) -> Tensor:
        length = (extent * size).round().clamp(1, size)
        start = (torch.rand(count, 1, device=device) * (size - length + 1)).floor()
        places = torch.arange(size, device=device)
        return (places >= start) & (places < start + length)

    rows = covered(images.shape[2], (area * aspect).sqrt()) & (torch.rand(count, 1, device=device) < share)
    columns = covered(images.shape[3], (area / aspect).sqrt())
    is_erased = rows[:, None, :, None] & columns[:, None, None, :]
    return torch.where(is_erased, pixels.mean((2, 3), keepdim=True), pixels)


def moved(images: Tensor, config: AugmentConfig) -> Tensor:
    """Shift each image, repeating its edge pixels, and mirror half of them from left to right."""
    count, device = len(images), images.device
    if images.dtype != torch.uint8:  # `gather` lacks wider unsigned types
        images = images.float()

    def shifted(size: int) -> Tensor:
        reach = round(config.shift * size if config.shift < 1 else config.shift)
        offsets = torch.randint(-reach, reach + 1, (count, 1), device=device)
        return (torch.arange(size, device=device) + offsets).clamp(0, size - 1)

    rows, columns = shifted(images.shape[2]), shifted(images.shape[3])
    if config.flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    images = images.gather(2, rows[:, None, :, None].expand(images.shape))
    return images.gather(3, columns[:, None, None, :].expand(images.shape))
