"""Masks painted over their image, for the report. The commonest class is left clear."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from layers.tasks.mask.spec import IGNORED
from trainer.data.rows import Array
from trainer.inputs.image.pictures import to_png
from trainer.tasks.mask.files import resize_nearest

COLOURS = ("orange", "blue", "lime", "magenta", "cyan", "red", "yellow", "purple", "teal", "brown")
OPACITY = 0.55
GAP = 1
LONGEST_SIDE = 256


def _choose_colour(code: int, clear: int) -> str:
    return COLOURS[(code - (code > clear)) % len(COLOURS)]


def write_caption(labels: Sequence[str], clear: int) -> str:
    """Say which colour each class has in the overlays. `clear` is the code of the class that is not painted."""
    painted = [
        f"{label} is {_choose_colour(code, clear)}" for code, label in enumerate(labels) if code != clear
    ]
    key = ", ".join(painted[: len(COLOURS)])
    if len(painted) > len(COLOURS):
        key += ", and further classes repeat these colours"
    return f"Left the truth, right the prediction. Class {labels[clear]} is clear, {key}. Ignored pixels are white."


def paint_side_by_side(picture: bytes, masks: Sequence[Array], clear: int) -> bytes:
    """Paint each mask over a grey copy of a PNG picture, and return the copies side by side as one PNG file."""
    scale = min(LONGEST_SIDE / max(masks[0].shape), 1)
    height, width = (max(round(scale * side), 1) for side in masks[0].shape)
    grey = np.asarray(Image.open(io.BytesIO(picture)).convert("L").resize((width, height)))[..., None]
    paints = np.array([ImageColor.getrgb(_choose_colour(code, clear)) for code in range(IGNORED + 1)])
    opacities = np.full((len(paints), 1), OPACITY)
    paints[IGNORED], opacities[IGNORED], opacities[clear] = 255, 1, 0
    panels = []
    for mask in masks:
        codes = resize_nearest(mask, (height, width))
        panels += [grey + opacities[codes] * (paints[codes] - grey), np.full((len(grey), GAP, 3), 255)]
    return to_png(Image.fromarray(np.hstack(panels[:-1]).round().astype(np.uint8)))
