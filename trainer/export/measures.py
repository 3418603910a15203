"""The size, speed and score of an exported model."""

import time
from dataclasses import dataclass
from typing import Self

from trainer.data.encoding import Encoding
from trainer.data.rows import Rows
from trainer.data.tally import Tally
from trainer.export.conversion import Conversion
from trainer.export.runner import Runner
from trainer.scores.metrics import Scores, metrics

BATCH_SIZE = 64
LEAST_SECONDS = 0.1
"""A few rows are run again until this has passed, and the fastest pass counts."""


@dataclass(frozen=True)
class Measures:
    size: int
    samples_per_second: float
    scores: Scores
    """Empty if the rows have no targets."""

    @classmethod
    def of(cls, content: bytes, conversion: Conversion, encoding: Encoding, rows: Rows) -> Self:
        runner, feeds = Runner(content, conversion), list(conversion.feeds(rows, BATCH_SIZE))
        seconds: list[float] = []
        while sum(seconds) < LEAST_SECONDS:
            start = time.perf_counter()
            predicted = runner.predictions(feeds)
            seconds.append(time.perf_counter() - start)
        scores = {
            target.name: metrics(target.signature(), predicted[target.name], *target.encode(rows, Tally()))
            for target in encoding.targets
            if target.name in rows
        }
        return cls(len(content), len(rows) / min(seconds), scores)
