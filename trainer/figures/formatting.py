"""Numbers and names as short text, for tables, charts and messages."""

from collections.abc import Iterable
from itertools import islice

NUMBERS_SHOWN = 6


def format_number(value: float) -> str:
    """Write a score with four decimals, a large number whole, and a tiny or huge one with an exponent.

    >>> format_number(0.87123), format_number(48123.4), format_number(0.000012)
    ('0.8712', '48,123', '1.2e-05')
    """
    size = abs(value)
    if 1000 <= size < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if size == 0 or 0.001 <= size < 1000 else f"{value:.3g}"


def format_numbers(values: Iterable[float]) -> str:
    """Write the first few values of a list, followed by an ellipsis if there are more.

    >>> format_numbers(range(8))
    '0 1 2 3 4 5 …'
    """
    texts = [f"{value:.4g}" for value in islice(values, NUMBERS_SHOWN + 1)]
    return " ".join(texts if len(texts) <= NUMBERS_SHOWN else [*texts[:-1], "…"])


def shorten(text: str, length: int) -> str:
    """Cut a text to `length` characters by dropping its middle, since similar names often differ at the end.

    >>> shorten("encoder.2.dense", 9)
    'enco…ense'
    """
    kept = (length - 1) // 2
    return text if len(text) <= length else f"{text[: length - 1 - kept]}…{text[len(text) - kept :]}"
