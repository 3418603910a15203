"""The handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, UCI repository)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from layers.errors import InputError, Mistakes, suggestion
from trainer.config.data import DataConfig
from trainer.data.readers.base import Request
from trainer.data.readers.tables import TableReader
from trainer.data.rows import LearntRows, Rows
from trainer.tables.types import Category, ColumnType, Number

NAME = "sklearn:digits"


@dataclass(frozen=True)
class DigitsReader:
    data: DataConfig

    def learn(self) -> LearntRows:
        frame, mistakes = _frame(), Mistakes()
        for key, name in self.data.named_columns():
            with mistakes.gather("data", *key):
                if name not in frame.columns:
                    raise InputError(f"{NAME} has no column `{name}`", fix=suggestion(name, frame.columns))
        mistakes.raise_any()
        kinds = {"digit": "category"} | self.data.types
        types: dict[str, ColumnType] = {
            name: Category() if kinds.get(name) == "category" else Number() for name in frame.columns
        }
        return LearntRows(next(self._read(frame, Request(types))), types, {})

    def read(self, request: Request) -> Iterator[Rows]:
        return self._read(_frame(), request)

    def _read(self, frame: pl.DataFrame, request: Request) -> Iterator[Rows]:
        for rows in TableReader(frame, self.data).read(request):
            yield Rows(replace(rows.table, source=NAME))


def _frame() -> pl.DataFrame:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return pl.DataFrame(digits.data, digits.feature_names).with_columns(digit=digits.target)
