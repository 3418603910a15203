"""Random changes of length to a training batch of sounds or lines."""

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.batch import Steps
from trainer.inputs.audio.augmentation import augment_waves
from trainer.inputs.audio.settings import AudioAugmentations

SLANT_PER_STRETCH = 2
"""A line's slant, in columns for each row, is up to this many times `stretch`."""


def _draw_between(reach: float, steps: Steps) -> Tensor:
    """Draw a number from `-reach` to `reach` for each sample, as `(batch, 1)`."""
    return torch.empty(len(steps.lengths), 1).uniform_(-reach, reach).to(steps.device)


def _draw_places(steps: Steps, share: float) -> tuple[Tensor, Steps]:
    """Draw new lengths. Give them, and for each new step its place among the old ones, as `(batch, new steps)`."""
    factors = 1 + _draw_between(share, steps)
    stretched = Steps((steps.lengths * factors[:, 0].cpu()).round().long(), steps.device)
    return (torch.arange(stretched.width, device=steps.device) + 0.5) / factors - 0.5, stretched


def _get_last_steps(steps: Steps) -> Tensor:
    return (steps.lengths - 1).clamp(min=0).to(steps.device)[:, None]


def stretch_waves(
    packed: Tensor, steps: Steps, share: float, masks: AudioAugmentations, rate: int
) -> tuple[Tensor, Steps]:
    """Play each waveform faster or slower, which also changes its pitch, and apply the masks that are set."""
    waves, last = steps.pad(packed).squeeze(2), _get_last_steps(steps)
    places, stretched = _draw_places(steps, share)
    places = torch.minimum(places.clamp(min=0), last)
    before = places.long()
    waves = waves.gather(1, before).lerp(waves.gather(1, torch.minimum(before + 1, last)), places - before)
    return stretched.pack(augment_waves(waves, 0, masks, rate).unsqueeze(2)), stretched


def stretch_lines(
    packed: Tensor, steps: Steps, share: float, shift: float, channels: int
) -> tuple[Tensor, Steps]:
    """Make each line wider or narrower and higher or lower, slant it, and move it up or down."""
    lines = torch.unflatten(steps.pad(packed).float(), 2, (-1, channels)).permute(0, 3, 1, 2)
    width, height = lines.shape[2:]
    places, stretched = _draw_places(steps, share)
    from_middle = torch.arange(height, device=steps.device) - (height - 1) / 2
    slants = _draw_between(SLANT_PER_STRETCH * share, steps) * from_middle  # (batch, rows)
    columns = torch.minimum(places[:, :, None] + slants[:, None], _get_last_steps(steps)[:, :, None])
    moved = _draw_between(shift * height if shift < 1 else shift, steps)
    rows = (from_middle * (1 + _draw_between(share, steps)) + moved)[:, None].expand_as(columns)
    grid = torch.stack([2 * rows / height, (2 * columns + 1) / width - 1], 3)
    drawn = F.grid_sample(lines, grid, padding_mode="border", align_corners=False)
    return stretched.pack(drawn.permute(0, 2, 3, 1).flatten(2)), stretched
