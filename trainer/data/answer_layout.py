"""Predictions with rows of their own: one for each wanted step of a sample, in an order that the source decides."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class AnswerLayout:
    """The rows of a source's predictions, when each sample's prediction is a list with an item for each step."""

    keys: pl.DataFrame
    """The columns that name the rows, such as an id and a time."""
    places: pl.Series
    """For each row, the position of its step among the steps of all the samples. Null for a row that stays blank."""
    samples: int

    def arrange(self, predictions: list[pl.DataFrame]) -> pl.DataFrame:
        """Turn tables with a row for each of the source's samples, in order, into the table that the user gets."""
        table = self.keys
        for lists in pl.concat(predictions):
            name = lists.name
            while name in table:
                name += "_"
            table = table.with_columns(lists.explode().gather(self.places).rename(name))
        return table
