"""The samples that a model gets most wrong, as rows, pictures or tagged text."""

from collections.abc import Iterator, Sequence

import numpy as np

from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Tokens
from trainer.data.encoding import Encoding
from trainer.data.rows import Array, Indices, Split
from trainer.display.summary import number
from trainer.report import decoding
from trainer.report.blocks import Block, Gallery, Picture, Step, Table, Tagged
from trainer.report.charts import shortened
from trainer.scores.outcome import Outcome

TITLE = "Worst mistakes"
SHOWN = 12
COLUMNS = 8
STEPS = 40
CELL_LENGTH = 240


def mistake_blocks(
    outcome: Outcome, encoding: Encoding, split: Split, columns: Sequence[str]
) -> Iterator[Block]:
    """`columns` are the input fields, those that matter most first."""
    badness = np.bincount(outcome.owners, _badness(outcome), len(outcome))
    worst = np.argsort(-badness, kind="stable")[: min(SHOWN, np.count_nonzero(badness))]
    if not len(worst):
        return
    if outcome.target.timeline is not None:
        sequences = [(int(split.rows[i]) + 1, _steps(outcome, encoding, split, i)) for i in worst]
        caption = "Under each step is its actual value and, struck out, a prediction that differs."
        yield Tagged(TITLE, caption, sequences)
        return
    caption = "The surest of the wrong answers." if outcome.target.labels else "The largest errors."
    images = [encoder.name for encoder in encoding.inputs if isinstance(encoder, Images)]
    if images:
        pictures = [_picture(outcome, split, images[0], i) for i in worst]
        yield Gallery(TITLE, f"{caption} Pictures are as the network saw them.", pictures)
    if len(columns) > len(images):
        yield _rows(outcome, encoding, split, worst, columns, caption)


def _badness(outcome: Outcome) -> Array:
    """For each entry: 0 if it is right, else its error or the confidence in it."""
    if outcome.target.labels is None:
        errors: Array = np.abs(outcome.predicted - outcome.actual)
        return errors
    return np.where(outcome.chosen == outcome.actual, 0, outcome.predicted.max(1))


def _value(outcome: Outcome, value: float) -> str:
    return outcome.labels[int(value)] if outcome.target.labels else number(value)


def _answers(outcome: Outcome, index: int) -> tuple[str, str]:
    confidence = f" ({outcome.predicted[index].max():.1%})" if outcome.target.labels else ""
    return _value(outcome, outcome.actual[index]), _value(outcome, outcome.chosen[index]) + confidence


def _picture(outcome: Outcome, split: Split, field: str, index: int) -> Picture:
    row = int(split.rows[index])
    image = decoding.sample_values(split.samples, field, row)[0]
    return Picture(decoding.png(image), *_answers(outcome, index), row + 1)


def _rows(
    outcome: Outcome, encoding: Encoding, split: Split, worst: Indices, columns: Sequence[str], caption: str
) -> Table:
    cells = [decoding.cells(encoding, split.samples, split.rows[i], set(columns[:COLUMNS])) for i in worst]
    shown = [name for name in columns if name in cells[0]]
    rows = [
        (
            f"{split.rows[i] + 1:,}",
            *_answers(outcome, i),
            *(shortened(row[name], CELL_LENGTH) for name in shown),
        )
        for i, row in zip(worst, cells, strict=True)
    ]
    caption += f" {len(shown)} of the {len(columns):,} inputs are shown." * (0 < len(shown) < len(columns))
    header = ("sample", "actual", "predicted", *shown)
    return Table(TITLE, caption, header, rows, text_columns=len(header), wide=True)


def _steps(outcome: Outcome, encoding: Encoding, split: Split, index: int) -> list[Step]:
    """Of a long sequence, the stretch that leads up to its first mistake and follows it."""
    entries = np.flatnonzero(outcome.owners == index)
    encoder = next(each for each in encoding.inputs if each.name == outcome.target.timeline)
    if isinstance(encoder, Tokens):
        texts = decoding.words(
            encoder, decoding.sample_values(split.samples, encoder.name, split.rows[index])
        )
    else:
        texts = [f"step {step + 1}" for step in range(len(entries))]
    actual, chosen = outcome.actual[entries], outcome.chosen[entries]
    start = max(min(int((actual != chosen).argmax()) - STEPS // 4, len(entries) - STEPS), 0)
    end, cut = min(start + STEPS, len(entries)), [Step("…", "", "")]
    steps = [
        Step(texts[i], _value(outcome, actual[i]), _value(outcome, chosen[i])) for i in range(start, end)
    ]
    return cut * (start > 0) + steps + cut * (end < len(entries))
