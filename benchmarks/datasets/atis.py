"""ATIS slot tagging: a tag for each word of a request about air travel."""

from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets.dataset import Dataset, hold_out, pad, split_files
from benchmarks.peers.job import NO_TAG, Split
from benchmarks.settings import Settings, require

SOURCE = (
    "it is the ATIS corpus as Microsoft's CNTK distributes it (github.com/microsoft/CNTK), "
    'with a sentence on each line: {"words": [...], "slots": [...]}'
)
UNKNOWN_WORD = 1  # 0 is padding


def slots(settings: Settings, folder: Path) -> Dataset:
    """Hold out a tenth of the training sentences, less any with a tag that the others lack."""
    sentences = pl.read_ndjson(require(settings.data / "atis/train.jsonl", SOURCE)).select("words", "slots")
    train, validation = hold_out(sentences, 0.1)
    words, tags = _number(train["words"], start=UNKNOWN_WORD + 1), _number(train["slots"], start=0)
    validation = validation.filter([set(row) <= tags.keys() for row in validation["slots"]])
    files = split_files(folder, ".jsonl")
    train.write_ndjson(files["data.train"])
    validation.write_ndjson(files["data.validation"])

    def encode(rows: pl.DataFrame) -> Split:
        x = [np.array([words.get(word, UNKNOWN_WORD) for word in row]) for row in rows["words"]]
        y = [np.array([tags[tag] for tag in row]) for row in rows["slots"]]
        return Split(pad(x), pad(y, NO_TAG), np.array([len(row) for row in x]))

    return Dataset(files, encode(train), encode(validation), max(words.values()) + 1, len(tags))


def _number(rows: pl.Series, start: int) -> dict[str, int]:
    return {token: code for code, token in enumerate(sorted(set(chain.from_iterable(rows))), start)}
