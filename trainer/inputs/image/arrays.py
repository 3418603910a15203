"""Arrays of images, brought to the layout and the size that the network takes, and drawn for the report."""

import numpy as np
from PIL import Image

from trainer.data.allocation import allocate
from trainer.data.rows import Array
from trainer.inputs.image import pictures
from trainer.inputs.image.pictures import ImageShape
from trainer.inputs.image.published import Framer

MAX_CHANNELS_LAST = 4
PREVIEW_SIDE = 128


def to_channels_first(images: Array) -> Array:
    """View images as `(samples, channels, height, width)`. Their channel axis may come first or last, or be absent."""
    if images.ndim == 3:
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if images.shape[3] <= MAX_CHANNELS_LAST < images.shape[1] else images


def resize_images(images: Array, shape: ImageShape, *, shadow: bool) -> Array:
    """Bring `(samples, channels, height, width)` images to `shape`. Bytes stay bytes; other types become float32."""
    resized = allocate((len(images), *shape), np.uint8 if images.dtype == np.uint8 else np.float32)
    for slot, image in zip(resized, images, strict=True):
        slot[:] = pictures.fit_pixels(image, shape, shadow=shadow)
    return resized


def frame_images(images: Array, shape: ImageShape, frame: Framer, *, shadow: bool) -> Array:
    """Resize and crop an array of images with a published model's processor, as files of those pixels would be."""
    framed = allocate((len(images), *shape), np.uint8)
    for slot, image in zip(framed, images, strict=True):
        levels = np.nan_to_num(image).round().clip(0, 255).astype(np.uint8)
        rgb = pictures.fit_pixels(levels, (3, image.shape[1], image.shape[2]), shadow=shadow)
        slot[:] = frame(Image.fromarray(rgb.transpose(1, 2, 0)))
    return framed


def draw_preview(image: Array) -> bytes:
    """Draw `(channels, height, width)` as a small PNG file. Pixels that are not bytes span black to white."""
    if image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(float))
        image = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    picture = Image.fromarray(image[:3].transpose(1, 2, 0) if len(image) in (3, 4) else image[0])
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    return pictures.to_png(picture)
