"""Generated models to serve, each with a small request and the heaviest ones that fit in a body."""

import base64
import io
import json
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from PIL import Image

import stackfit
from trainer.inference.model import Model

BRIEFLY = ["train.max_steps=2", "train.accelerator=cpu"]


class Served(NamedTuple):
    name: str
    model: Model
    small: bytes
    heavy: list[bytes]


def served_models(folder: Path) -> Iterator[Served]:
    random = np.random.default_rng(0)
    for row in range(12):
        Image.fromarray(random.integers(0, 255, (64, 64, 3), np.uint8)).save(folder / f"{row}.png")
        Image.fromarray(np.tri(64, k=row, dtype=np.uint8)).save(folder / f"mask-{row}.png")
        soundfile.write(folder / f"{row}.wav", random.uniform(-0.5, 0.5, 16_000), 16_000)
    rows = [{"x": str(folder / f"{row}.png"), "y": str(folder / f"mask-{row}.png")} for row in range(12)]
    heavy = [(12_000, 1), (4000, 1), (4000, 7), (64, 10_000)]
    yield _served("masks", rows, [], [_picture(64)], *([_picture(side)] * count for side, count in heavy))

    rows = [{"x": str(folder / f"{row}.wav"), "y": "ab"[row % 2]} for row in range(12)]
    heavy = [(1, 599, 2000), (1, 599, 14), (48_000, 250, 10), (8000, 0.01, 10_000)]
    requests = ([_silence(rate, seconds)] * count for rate, seconds, count in heavy)
    yield _served("sounds", rows, [], [_silence(16_000, 1)], *requests)

    rows = [{"x": f"a b {row % 9} c", "y": f"class {row % 1000}"} for row in range(2000)]
    yield _served(
        "texts of 1,000 classes",
        rows,
        ["data.types={x:text,y:category}"],
        [{"x": "a b"}],
        [{"x": "a " * 7_000_000}],
        [{"x": "a " * 50_000}] * 100,
        [{"x": "a"}] * 10_000,
        [{"x": "a", "other": [{"a": 0}] * 1_000_000}],
        [{"x": "a", "other": ["ab"] * 3_000_000}],
    )

    rows = [
        {"t": str(date(2020, 1, 1) + timedelta(day)), "s": s, "y": day % 7}
        for s in "ab"
        for day in range(900)
    ]
    yield _served(
        "forecasts",
        rows,
        ["data.forecast={time:t,id:s,horizon:90}"],
        rows[:30],
        [rows[0] | {"s": str(series)} for series in range(10_000)],
        [rows[0] | {"s": str(series)} for series in range(2000)],
        [rows[0], rows[0] | {"t": "9000-01-01"}],
    )


def _served(name: str, rows: list[dict], overrides: list[str], *requests: list[dict]) -> Served:
    small, *heavy = (json.dumps(each, separators=(",", ":")).encode() for each in requests)
    return Served(name, stackfit.fit(rows, "y", overrides=[*BRIEFLY, *overrides]), small, heavy)


def _picture(side: int) -> dict[str, str]:
    Image.new("1", (side, side)).save(file := io.BytesIO(), "png")
    return {"x": base64.b64encode(file.getvalue()).decode()}


def _silence(rate: int, seconds: float) -> dict[str, str]:
    soundfile.write(file := io.BytesIO(), np.zeros(round(rate * seconds), np.int16), rate, format="FLAC")
    return {"x": base64.b64encode(file.getvalue()).decode()}
