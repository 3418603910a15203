"""Options and shapes as short text, for drawings and the manual."""

import math

from layers.shapes import Shape


def as_written(value: object) -> str:
    """A value in the notation of a run file.

    >>> as_written({"kernel": [3, 3], "bias": False, "time_constant": math.inf})
    '{kernel: [3, 3], bias: false, time_constant: .inf}'
    """
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float() if math.isinf(value):
            return ".inf" if value > 0 else "-.inf"
        case list() | tuple():
            return f"[{', '.join(map(as_written, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {as_written(item)}" for key, item in value.items()) + "}"
    return str(value)


def shape_text(shape: Shape) -> str:
    """
    >>> shape_text((None, 8))
    'time x 8'
    """
    return " x ".join("time" if size is None else str(size) for size in shape)
