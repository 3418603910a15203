"""A small generated job for every task, input kind and sampler.

Each sample has a hidden level of 0, 1 or 2. Its inputs show `shown`, and its target follows from `true`. The two are
equal in a job that can be learnt, and drawn apart in one that cannot. An awkward job shows the same levels in a form
that a careless encoding would erase.
"""

import wave
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image

GRADES = np.array(["low", "mid", "top"])
MOODS = ["bad", "fine", "good"]
FACES = ["😠", "😐", "😀"]
FILLERS = ["the", "film", "was", "to", "paris", "awful"]
SIDE = 16
RATE = 8000


class Draw(NamedTuple):
    random: np.random.Generator
    shown: np.ndarray
    true: np.ndarray
    files: Path
    """A folder for pictures and sounds, from the table's."""
    is_awkward: bool

    @property
    def is_learnable(self):
        return np.array_equal(self.shown, self.true)

    def noisy(self, levels):
        offset = 1e9 if self.is_awkward else 0  # float32 cannot tell it from its neighbours
        return offset + (levels + 0.2 * self.random.normal(size=len(levels))).round(4)

    def path(self, kind, index, suffix):
        self.files.mkdir(exist_ok=True)
        return self.files / f"{kind}{index}.{suffix}"


def columns(draw):
    days = draw.random.integers(0, 700, len(draw.shown))
    return {
        "size": draw.noisy(draw.shown),
        "depth": draw.random.permutation(len(draw.shown)) + 40,  # sorted, it looks like a counter
        "colour": np.array(["red", "green", "blue"])[draw.shown],
        "opened": [str(date(2021, 1, 1) + timedelta(int(day))) for day in days],
    }


def measurements(draw):
    """In a job that cannot be learnt, they do not even tell of each other."""
    return {f"m{index}": draw.noisy(draw.is_learnable * (index - 5.5) * draw.shown) for index in range(12)}


def vectors(draw):
    return {"spectrum": np.column_stack(list(measurements(draw).values())).tolist()}


def word_lists(draw):
    moods = FACES if draw.is_awkward else MOODS

    def words(level):
        return [moods[level], *map(str, draw.random.choice(FILLERS, draw.random.integers(5, 9)))]

    return {"words": [words(level) for level in draw.shown]}


def sentences(draw):
    return {"review": [" ".join(words) for words in word_lists(draw)["words"]]}


def _square(level):
    """Where a picture is bright."""
    inside = np.zeros((SIDE, SIDE), bool)
    inside[4 * level : 4 * level + 7, 4 * level : 4 * level + 7] = True
    return inside


def pictures(draw):
    paths = [draw.path("picture", index, "png") for index in range(len(draw.shown))]
    for path, level in zip(paths, draw.shown, strict=True):
        pixels = draw.random.integers(0, 4, (SIDE, SIDE, 3)) * 16
        pixels[_square(level), level] += 190
        if draw.is_awkward:  # white on a transparent ground
            pixels = np.dstack([np.full_like(pixels, 255), 255 * _square(level)])
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return {"picture": [path.as_posix() for path in paths]}


def _write_sound(path, samples, draw):
    channels = np.column_stack([samples, -samples] if draw.is_awkward else [samples]).round()
    with wave.open(str(path), "wb") as file:
        file.setparams((channels.shape[1], 1, RATE, 0, "NONE", ""))
        file.writeframes((128 + channels).astype(np.uint8).tobytes())


def sounds(draw):
    paths = [draw.path("sound", index, "wav") for index in range(len(draw.shown))]
    for path, level in zip(paths, draw.shown, strict=True):
        moments = np.arange(draw.random.integers(600, 800)) / RATE
        tone = np.sin(2 * np.pi * (300 + 900 * level + draw.random.uniform(0, 200)) * moments)
        _write_sound(path, 90 * tone + draw.random.normal(0, 4, len(tone)), draw)
    return {"sound": [path.as_posix() for path in paths]}


def grades(draw):
    return {"y": GRADES[draw.true]}


def amounts(draw):
    return {"y": 100 + 10 * draw.noisy(draw.true)}


def points(draw):
    return {"y": np.column_stack([draw.noisy(draw.true), draw.noisy(50 - draw.true)]).tolist()}


def label_sets(draw):
    return {"y": [[["calm"], ["calm", "loud"], ["loud", "warm"]][level] for level in draw.true]}


def masks(draw):
    paths = [draw.path("mask", index, "png") for index in range(len(draw.true))]
    for path, level in zip(paths, draw.true, strict=True):
        at_random = draw.random.integers(0, 2, (4, 4)).repeat(SIDE // 4, 0).repeat(SIDE // 4, 1)
        Image.fromarray((_square(level) if draw.is_learnable else at_random).astype(np.uint8)).save(path)
    return {"y": [path.as_posix() for path in paths]}


def _spell(draw):
    """The levels of each sample's 1 to 4 units: as they are shown, and as its target has them."""
    shown = [[level, *draw.random.integers(0, 3, draw.random.integers(0, 4))] for level in draw.shown]
    at_random = [draw.random.integers(0, 3, min(draw.random.geometric(0.4), 4)) for _ in shown]
    return shown, [
        "".join("xyz"[level] for level in each) for each in (shown if draw.is_learnable else at_random)
    ]


def spellings(draw):
    shown, texts = _spell(draw)
    letters = "aAá" if draw.is_awkward else "abc"
    stems = ["".join(draw.random.choice(list("klmnop"), 4)) for _ in shown]
    words = [
        stem + "".join(letters[level] for level in each) for stem, each in zip(stems, shown, strict=True)
    ]
    return {"word": words, "y": texts}


def melodies(draw):
    shown, texts = _spell(draw)
    paths = [draw.path("melody", index, "wav") for index in range(len(shown))]
    for path, levels in zip(paths, shown, strict=True):
        moments, rest = np.arange(500) / RATE, np.zeros(300)
        notes = [
            part for level in levels for part in (np.sin(2 * np.pi * (300 + 900 * level) * moments), rest)
        ]
        tune = 90 * np.concatenate([*notes, np.zeros(1000)])
        _write_sound(path, tune + draw.random.normal(0, 4, len(tune)), draw)
    return {"sound": [path.as_posix() for path in paths], "y": texts}


def lines(draw):
    shown, texts = _spell(draw)
    paths = [draw.path("line", index, "png") for index in range(len(shown))]
    for path, levels in zip(paths, shown, strict=True):
        inked = np.hstack(
            [*(_square(level)[:, 4 * level :][:, :8] for level in levels), np.zeros((SIDE, 8), bool)]
        )
        pixels = 255 - 190 * inked - draw.random.integers(0, 60, inked.shape)
        if draw.is_awkward:  # white on a transparent ground
            pixels = np.dstack([np.full_like(pixels, 255), 255 * inked])
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return {"picture": [path.as_posix() for path in paths], "y": texts}


def two_sentences(draw):
    return sentences(draw) | {"reply": sentences(draw)["review"]}


def rows_of(*parts):
    """A table with a row for each sample, and the columns of all the parts."""

    def make(draw):
        cells = {"id": [f"s{index}" for index in range(len(draw.true))]}
        for part in parts:
            cells |= part(draw)
        return pl.DataFrame(cells)

    return make


def tagged(draw):
    table = rows_of(word_lists)(draw)
    tags = [
        [f"B-{GRADES[level]}", *["O"] * (len(words) - 1)]
        for level, words in zip(draw.true, table["words"], strict=True)
    ]
    if not draw.is_learnable:
        tags = [draw.random.permutation(each).tolist() for each in tags]
    return table.with_columns(y=pl.Series(tags))


def readings(draw):
    """A long table, with 3 to 6 steps for each sample."""
    lengths = draw.random.integers(3, 7, len(draw.true))
    return pl.DataFrame(
        {
            "id": np.repeat([f"s{index}" for index in range(len(lengths))], lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
            "heat": draw.noisy(np.repeat(draw.shown, lengths)),
            "y": np.repeat(GRADES[draw.true], lengths),
        }
    )


def sales(draw):
    """Six shops that follow a weekly wave, or else one and the same random walk, with ends on different days."""
    days = 2 * len(draw.true)
    if draw.is_learnable:
        curve = 10 * np.sin(2 * np.pi * np.arange(days) / 7) + 3 * (np.arange(days) % 3)
    else:
        curve = 3 * draw.random.normal(size=days).cumsum()
    shops = [
        pl.DataFrame(
            {
                "id": f"s{shop}",
                "day": [str(date(2022, 1, 3) + timedelta(day)) for day in range(days)],
                "y": 200 + (10 * shop + draw.noisy(curve) if draw.is_learnable else curve),
            }
        ).head(days if draw.is_learnable else days - shop * (days // 16))
        for shop in range(6)
    ]
    return pl.concat(shops)


def sales_with_visitors(draw):
    table = sales(draw)
    return table.with_columns(visitors=draw.random.normal(100, 10, len(table)))


def running_text(draw):
    """Each letter decides the next, or else they are drawn at random."""
    letters = np.array(list("abcdef"))

    def line(start):
        if draw.is_learnable:
            return "".join(letters[(start + np.arange(draw.random.integers(12, 24))) % len(letters)])
        return "".join(draw.random.choice(letters, 24))

    return pl.DataFrame({"text": [line(level) for level in draw.shown]})


class SmallJob(NamedTuple):
    make: Callable[[Draw], pl.DataFrame]
    data: dict = {"target": "y", "id": "id"}
    """The run file's `data` section, but for its sources."""
    overrides: tuple = ()
    published: str | None = None
    """The function of `tests.published` whose model the network runs."""
    is_exported: bool = True
    """False if no export can hold the network, which `export` must then say."""

    def table(self, samples, seed=0, *, is_learnable=True, is_awkward=False):
        """Pictures and sounds are written below the working folder."""
        random = np.random.default_rng(seed)
        shown = random.permutation(np.arange(samples) % 3)
        true = shown if is_learnable else random.permutation(shown)
        return self.make(Draw(random, shown, true, Path(f"files{seed}"), is_awkward))


QUANTILES = ("network.layers.head.loss=quantile",)
TWEEDIE = ("network.layers.head.loss=tweedie",)
PAIR = ("network.layers.pretrained.from=[review,reply]", "network.layers.pretrained.lora={rank:2}")
SEQUENCE = {"target": "y", "id": "id", "types": {"y": "sequence"}}
FORECAST = {"target": "y", "forecast": {"time": "day", "id": "id", "horizon": 3, "history": 14, "season": 1}}

SMALL_JOBS = {
    "classes": SmallJob(rows_of(columns, grades)),
    "number": SmallJob(rows_of(columns, amounts)),
    "quantiles": SmallJob(rows_of(columns, amounts), overrides=QUANTILES),
    "tweedie": SmallJob(rows_of(columns, amounts), overrides=TWEEDIE),
    "vector": SmallJob(rows_of(vectors, points)),
    "labels": SmallJob(rows_of(sentences, label_sets)),
    "tags": SmallJob(tagged),
    "images": SmallJob(rows_of(pictures, grades)),
    "audio": SmallJob(rows_of(sounds, grades)),
    "series": SmallJob(readings, {"target": "y", "sequence": {"id": "id", "order": "step"}}),
    "reconstruction": SmallJob(rows_of(measurements), {"reconstruct": True, "id": "id"}),
    "mask": SmallJob(rows_of(pictures, masks), {"target": "y", "id": "id", "image": {"size": SIDE // 2}}),
    "forecast": SmallJob(sales, FORECAST),
    "forecast_quantiles": SmallJob(sales_with_visitors, FORECAST, QUANTILES),
    "forecast_tweedie": SmallJob(sales, FORECAST, TWEEDIE),
    "pretrained_forecast": SmallJob(sales, FORECAST, published="forecast_model", is_exported=False),
    "next_token": SmallJob(running_text, {"next_token": {"context": 8}}),
    "spelling": SmallJob(rows_of(spellings), SEQUENCE | {"units": {"word": "character"}}, is_exported=False),
    "transcript": SmallJob(rows_of(melodies), SEQUENCE),
    "line": SmallJob(rows_of(lines), SEQUENCE),
    "pretrained_text": SmallJob(rows_of(sentences, grades), published="text_model"),
    "pretrained_pair": SmallJob(rows_of(two_sentences, grades), overrides=PAIR, published="text_model"),
    "pretrained_image": SmallJob(rows_of(pictures, grades), published="image_model"),
    "pretrained_audio": SmallJob(rows_of(sounds, grades), published="wave_model"),
}
