"""The background of an explanation: made-up rows like the training data, and blanks for inputs that are no cells."""

import numpy as np
import polars as pl

from trainer.data.rows import Array, Field, Rows, values_of
from trainer.data.table import Table, as_line_numbers
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.summary import Summary
from trainer.inputs.abilities import HoldsCells
from trainer.inputs.base import InputEncoder

MOST_SOBOL_COLUMNS = 21_201


def as_rows(frame: pl.DataFrame) -> Rows:
    """Wrap made-up cells, so that an encoder can take them."""
    return Rows(Table(frame, "made-up rows", as_line_numbers(range(len(frame)))))


def draw_typical_rows(summary: Summary, count: int) -> pl.DataFrame:
    """Make up `count` rows, a power of two, in which each column is spread as in training and ignores the others.

    A Sobol sequence pairs the columns' quantiles more evenly than chance would.
    """
    from scipy.stats.qmc import Sobol

    if not (cells := list(summary.find_cells().values())):
        return pl.DataFrame()
    points = Sobol(min(len(cells), MOST_SOBOL_COLUMNS), seed=0).random(count).T
    levels = (np.floor(points * count) + 0.5) / count
    return pl.DataFrame([each.find_quantiles(levels[at % len(levels)]) for at, each in enumerate(cells)])


class Background:
    """What stands in for the hidden columns of a sample, in the model's own encoding and in those of its members."""

    def __init__(self, encoding: Encoding, summary: Summary, count: int) -> None:
        self.count = count
        self._usual = {name: np.array(values) for name, values in summary.usual.items()}
        rows = as_rows(draw_typical_rows(summary, count))
        encoders = [each for own in (encoding, *encoding.members) for each in own.inputs]
        self._cells = {
            id(each): each.encode(rows, Tally()) for each in encoders if isinstance(each, HoldsCells)
        }

    def replace(self, encoder: InputEncoder, field: Field, row: int = 0) -> Array:
        """Give the values that take the place of `field`, and broadcast to it. `row` picks one of the made-up rows."""
        if isinstance(encoder, HoldsCells):
            cells: Array = values_of(self._cells[id(encoder)])[row]
            return cells
        return encoder.blank(field, self._usual[encoder.name])
