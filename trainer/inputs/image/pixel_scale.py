"""The range of the training pixels, and whether later images are on that scale."""

from typing import Self

import numpy as np

from layers.errors import InputError
from layers.options import Options
from trainer.data.rows import Array

OTHER_SCALE = 4
"""Scales count as different when one is more than this many times the other."""
BYTE = 255
WIDER_THAN_BYTES = 2 * BYTE
"""Pixels beyond this are not on the scale of bytes, however much a filter has made them overshoot."""
MANY_IMAGES = 16
"""If at least this many images are all nearly black, they are taken to be on another scale, and not just dark."""
DIM_SHARE = 0.05


def find_extremes(images: Array) -> Array:
    """Find the lowest and the highest pixel of each image, as `(images, 2)`, ignoring NaN and copying nothing."""
    ends = [reduction.reduce(images, axis=(1, 2, 3)) for reduction in (np.fmin, np.fmax)]
    return np.stack(ends, 1).astype(np.float64)


def _find_peaks(ends: Array) -> Array:
    """From each image's lowest and highest pixel, find the largest magnitude. Blank images are left out."""
    peaks: Array = np.abs(ends).max(1)
    return peaks[peaks > 0]


class PixelScale(Options):
    """The range of the training pixels. It shows when images come on another scale, such as 0 to 1 for 0 to 255."""

    low: float
    high: float
    dim_peak: float
    """The 5th percentile, over the training images, of each image's largest absolute pixel value."""

    @classmethod
    def fit(cls, ends: Array) -> Self | None:
        """Fit on each image's lowest and highest pixel, as `(images, 2)`.

        Returns `None` if all the images are blank.
        """
        ends = ends[np.isfinite(ends).all(1)]
        if not len(peaks := _find_peaks(ends)):
            return None
        dim_peak = np.quantile(peaks, DIM_SHARE, method="higher")
        return cls(low=float(ends.min()), high=float(ends.max()), dim_peak=float(dim_peak))

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def __str__(self) -> str:
        return f"{self.low:,.6g} to {self.high:,.6g}"

    def check(self, name: str, images: Array, source: str, *, from_bytes: bool) -> None:
        """Raise `InputError` for images on another scale than in training.

        `from_bytes` says that training had bytes.
        """
        ends = find_extremes(images)
        if not len(peaks := _find_peaks(ends)):
            return
        # Dark bytes may be followed by bright ones, but a mask of 0 and 1 is a scale of its own.
        ceiling = WIDER_THAN_BYTES if from_bytes and self.peak > 1 else OTHER_SCALE * self.peak
        is_larger = np.quantile(peaks, 0.5, method="lower") > ceiling
        if is_larger or self._is_smaller(images, peaks, from_bytes):
            problem = f"`{name}` has pixels from {self.fit(ends)}, but those of training ran from {self}"
            raise InputError(problem, fix="bring the pixels to the scale of training", place=source)

    def _is_smaller(self, images: Array, peaks: Array, from_bytes: bool) -> bool:
        """Whether images use a smaller range of values than in training, such as 0 to 1 in place of 0 to 255.

        Low values may just be a dark image, so more evidence is needed: fractional values, a uint8 dtype, or many such
        images.
        """
        is_many = len(peaks) >= MANY_IMAGES
        if peaks.max() <= 1 and self.peak > OTHER_SCALE:
            has_fractions = images.dtype.kind == "f" and any((image % 1 > 0).any() for image in images)
            if (has_fractions and from_bytes) or ((has_fractions or is_many) and self.dim_peak > 1):
                return True
        if peaks.max() <= BYTE and self.peak > WIDER_THAN_BYTES:
            return images.dtype == np.uint8 or (is_many and self.dim_peak > BYTE)
        return False
