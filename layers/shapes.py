"""Shapes of samples, and the checks that layers share. A shape leaves out the batch axis."""

from layers.errors import InputError

Shape = tuple[int | None, ...]
"""The shape of a sample: `(C, H, W)` for images, `(time, features)` for sequences. A ragged time is `None`."""


def is_ragged(shape: Shape) -> bool:
    return None in shape


def fixed(shape: Shape) -> tuple[int, ...]:
    """Return a shape that has no ragged axis, or raise `InputError` if it has one."""
    if is_ragged(shape):
        raise InputError(
            "cannot take a sequence of varying length", fix="put a `global_pool` layer before it"
        )
    return tuple(size for size in shape if size is not None)


def image_shape(shape: Shape) -> tuple[int, int, int]:
    if len(shape) != 3 or is_ragged(shape):
        raise InputError(
            "needs an image, (channels, height, width)",
            fix="read an image, or put a `reshape` layer before it",
        )
    channels, height, width = fixed(shape)
    return channels, height, width


def feature_count(shape: Shape) -> int:
    """The width of a vector, or of each step of a sequence."""
    if len(shape) > 2 or shape[-1] is None:
        raise InputError(
            "needs a vector or a sequence of vectors", fix="put a `flatten` or `global_pool` layer before it"
        )
    return shape[-1]


def sequence_shape(shape: Shape) -> tuple[int | None, int]:
    if len(shape) != 2:
        raise InputError(
            "needs a sequence, (time, features)", fix="read a sequence, or put a `reshape` layer before it"
        )
    return shape[0], feature_count(shape)


def channel_axis(shape: Shape) -> int:
    """Where a sample keeps its channels (images) or its features (vectors and sequences)."""
    return 0 if len(shape) > 2 else len(shape) - 1


def channel_count(shape: Shape) -> int:
    return fixed((shape[channel_axis(shape)],))[0]


def checked_axis(axis: int, shape: Shape) -> int:
    """Check that a shape has `axis`, and return it counted from the front.

    >>> checked_axis(-1, (3, 8, 8))
    2
    """
    if not -len(shape) <= axis < len(shape):
        raise InputError(
            f"has no axis {axis}", fix=f"use 0 to {len(shape) - 1}; axes leave out the batch", key=("axis",)
        )
    return axis % len(shape)


def shape_text(shape: Shape) -> str:
    """Write a shape for the user to read.

    >>> shape_text((None, 8))
    'time x 8'
    """
    return " x ".join("time" if size is None else str(size) for size in shape)
