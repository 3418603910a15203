"""Encoded samples, turned back into what a person can read. They show what the network saw."""

import base64
import io
import math
from datetime import datetime, timedelta

import numpy as np
from PIL import Image

from trainer.data.encoders.sequences import Tokens
from trainer.data.encoders.table import Categories, CategoryColumn, NumberColumn, Numbers
from trainer.data.encoding import Encoding
from trainer.data.rows import Array, Samples, values_of

UNKNOWN = "(unknown)"
MISSING = "(missing)"
PICTURE_SIDE = 128


def sample_values(samples: Samples, name: str, row: int) -> Array:
    """One entry of an input, or one for each step."""
    return values_of(samples.inputs[name][np.array([row])])


def cells(encoding: Encoding, samples: Samples, row: int, wanted: set[str]) -> dict[str, str]:
    """Those of the `wanted` fields that can be written as text."""
    found: dict[str, str] = {}
    for encoder in encoding.inputs:
        values = sample_values(samples, encoder.name, row)
        if isinstance(encoder, Numbers):
            starts = np.cumsum([0, *(column.width for column in encoder.columns)])[:-1]
            pairs = zip(encoder.columns, values[0, starts], strict=True)
            found |= {each.name: _number(each, value) for each, value in pairs if each.name in wanted}
        elif isinstance(encoder, Categories):
            codes = zip(encoder.columns, values[0].tolist(), strict=True)
            found |= {each.name: _category(each, code) for each, code in codes if each.name in wanted}
        elif isinstance(encoder, Tokens) and encoder.name in wanted:
            found[encoder.name] = " ".join(words(encoder, values))
    return found


def words(encoder: Tokens, codes: Array) -> list[str]:
    return [encoder.vocabulary[code - 1] if code else UNKNOWN for code in codes.tolist()]


def _number(column: NumberColumn, stored: np.float32) -> str:
    if math.isnan(stored):
        return MISSING
    value = float(str(stored)) + column.origin  # the shortest decimal that gives this float32
    if not column.is_date:
        return f"{value:.12g}"
    moment = datetime(1970, 1, 1) + timedelta(minutes=round(value * 24 * 60))
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _category(column: CategoryColumn, code: int) -> str:
    return UNKNOWN if code == 0 else MISSING if code > len(column.values) else column.values[code - 1]


def png(image: Array) -> str:
    """`(channels, height, width)` in base 64. What is not in bytes is stretched from black to white."""
    if image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(float))
        image = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    picture = Image.fromarray(image[:3].transpose(1, 2, 0) if len(image) in (3, 4) else image[0])
    picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    picture.save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()
