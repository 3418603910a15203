"""Sliding windows, as convolutions and pooling share them: sizes, padding and output counts."""

from typing import Annotated, Any, Literal

from pydantic import PlainValidator, WithJsonSchema

from layers.errors import InputError


def _read_whole_numbers(value: object, lengths: tuple[int, ...], least: int) -> list[int] | None:
    items: list[Any] = list(value) if isinstance(value, list | tuple) else [value] * lengths[0]
    return items if len(items) in lengths and all(type(n) is int and n >= least for n in items) else None


def _parse_pair(value: object) -> list[int]:
    if (pair := _read_whole_numbers(value, (2,), least=1)) is None:
        raise ValueError("give a positive whole number, or [height, width]")
    return pair


def _parse_padding_2d(value: object) -> object:
    sides = _read_whole_numbers(0 if value == "valid" else value, (2, 4), least=0)
    if sides is None and value != "same":
        raise ValueError("give `same`, a number, [height, width] or [top, bottom, left, right]")
    if sides is None:
        return value
    return sides if len(sides) == 4 else [sides[0], sides[0], sides[1], sides[1]]


def _parse_padding_1d(value: object) -> object:
    sides = _read_whole_numbers(0 if value == "valid" else value, (2,), least=0)
    if sides is None and value not in ("same", "causal"):
        raise ValueError("give `same`, `causal`, a number or [before, after]")
    return sides or value


def _make_schema(lengths: tuple[int, ...], least: int, words: tuple[str, ...] = ()) -> WithJsonSchema:
    number = {"type": "integer", "minimum": least}
    lists = [{"type": "array", "items": number, "minItems": n, "maxItems": n} for n in lengths]
    return WithJsonSchema({"anyOf": [number, *lists, *({"const": word} for word in words)]})


PADDING_WORDS = ("same", "valid")

Pair = Annotated[list[int], PlainValidator(_parse_pair), _make_schema((2,), 1)]
Padding2d = Annotated[
    Literal["same"] | list[int], PlainValidator(_parse_padding_2d), _make_schema((2, 4), 0, PADDING_WORDS)
]
Padding1d = Annotated[
    Literal["same", "causal"] | list[int],
    PlainValidator(_parse_padding_1d),
    _make_schema((2,), 0, (*PADDING_WORDS, "causal")),
]


def padding_per_axis(
    padding: Literal["same", "causal"] | list[int], spans: list[int]
) -> list[tuple[int, int]]:
    """The padding before and after each axis. `same` gives `ceil(size / stride)` windows, whatever the size.

    >>> padding_per_axis("same", [3, 4])
    [(1, 1), (1, 2)]
    """
    if padding == "same":
        return [((span - 1) // 2, span // 2) for span in spans]
    if padding == "causal":
        return [(span - 1, 0) for span in spans]
    return list(zip(padding[::2], padding[1::2], strict=True))


def window_count(size: int, span: int, stride: int, padding: tuple[int, int], ceil: bool = False) -> int:
    """Count the windows along an axis. With `ceil` the last may overhang, if it does not start in the end padding.

    >>> window_count(7, 2, 2, (0, 0)), window_count(7, 2, 2, (0, 0), ceil=True)
    (3, 4)
    """
    room = size + sum(padding) - span
    if room <= (-stride if ceil else -1):
        fix = "use a smaller window, more padding, or fewer strides and poolings before it"
        raise InputError(f"a window of {span} does not fit in {size + sum(padding)}", fix=fix)
    if not ceil:
        return room // stride + 1
    count = (room + stride - 1) // stride + 1  # rounded up
    starts_in_end_padding = (count - 1) * stride >= size + padding[0]
    return count - 1 if starts_in_end_padding else count
