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


@dataclass(frozen=True)
class Measures:
    size: int
    samples_per_second: float
    scores: Scores
    """Empty if the rows have no targets."""

    @classmethod
    def of(cls, content: bytes, conversion: Conversion, encoding: Encoding, rows: Rows) -> Self:
        runner, feeds = Runner(content, conversion), list(conversion.feeds(rows, BATCH_SIZE))
        runner.predictions(feeds[:1])  # the first run allocates
        start = time.perf_counter()
        predicted = runner.predictions(feeds)
        seconds = time.perf_counter() - start
        scores = {
            target.name: metrics(target.signature(), predicted[target.name], *target.encode(rows, Tally()))
            for target in encoding.targets
            if target.name in rows
        }
        return cls(len(content), len(rows) / seconds, scores)
