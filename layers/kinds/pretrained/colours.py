"""Measuring what an image processor does to colours, so that images can be kept and exported as bytes.

A processor resizes and crops, and then scales and reorders the channels. The second part is the same for every
pixel, so a few plain pictures reveal it. The layer applies it, and `undo_colours` leaves only the first part.
"""

from typing import TYPE_CHECKING, Any

from layers.errors import InputError
from layers.export.builder import Array
from layers.kinds.pretrained.card import ColourMap

if TYPE_CHECKING:
    from PIL.Image import Image

PROBE_SIDE = 64
MIXED_COLOUR = (200, 31, 97, 150)
TOLERANCE = 0.01
"""By how much a colour may change, on the scale from 0 to 255, when it goes through a processor and is undone."""


def run_processor(processor: Any, picture: "Image") -> Array:
    """Prepare a picture with a model's image processor, as the `(channels, height, width)` that the model takes."""
    import numpy as np

    (pixels,) = processor(picture)["pixel_values"]
    return np.asarray(pixels)


def measure_colours(model: str, processor: Any, channels: int) -> ColourMap:
    """Measure how an image processor scales and reorders channels. Raises `InputError` if it does more to colours."""
    import numpy as np
    import PIL.Image

    refusal = InputError(
        f"`{model}` prepares images with {type(processor).__name__}, which does more than resize, crop and "
        f"scale {channels} channels",
        fix="use a model of another family",
    )

    def process_plain(colour: Any) -> Array:
        """Run a picture of one colour through the processor, and return the middle pixel, which no border reaches."""
        plain = np.full((PROBE_SIDE, PROBE_SIDE, channels), colour, np.uint8)
        pixels = run_processor(processor, PIL.Image.fromarray(plain.squeeze()))
        if pixels.ndim != 3 or len(pixels) != channels:
            raise refusal
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].astype(float)

    black = process_plain(0)
    gains = np.stack([process_plain(255 * primary) - black for primary in np.eye(channels)], 1) / 255
    order = np.abs(gains).argmax(1)
    if len(set(order)) < channels:
        raise refusal
    scale = gains[np.arange(channels), order]
    colours = ColourMap(order=order.tolist(), scale=scale.tolist(), offset=black.tolist())
    found = undo_colours(process_plain(MIXED_COLOUR[:channels])[:, None, None], colours).ravel()
    if not np.allclose(found, MIXED_COLOUR[:channels], rtol=0, atol=TOLERANCE):
        raise refusal
    return colours


def undo_colours(pixels: Array, colours: ColourMap) -> Array:
    """Turn a processor's `(channels, height, width)` back into levels from 0 to 255, in the picture's channel order."""
    import numpy as np

    scale, offset = (np.array(each, np.float32)[:, None, None] for each in (colours.scale, colours.offset))
    levels: Array = ((pixels - offset) / scale)[np.argsort(colours.order)]
    return levels
