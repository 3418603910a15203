"""Random changes to a training batch of images."""

import torch
from torch import Tensor

from trainer.config.data import AugmentConfig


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
