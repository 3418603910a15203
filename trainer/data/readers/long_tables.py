"""A long table: a row for each step, and a sample for each value of `data.sequence.id`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import polars as pl

from layers.errors import InputError
from trainer.config.data import SequenceConfig
from trainer.data.readers.base import Request
from trainer.data.readers.tables import TableReader
from trainer.data.rows import LearntRows, Rows, joined
from trainer.tables.table import Table
from trainer.tables.types import Text

LINE = "\0line"


@dataclass(frozen=True)
class LongTableReader:
    """Number and date inputs have a value for each step. Any other column has if it varies within a sample."""

    table: TableReader
    sequence: SequenceConfig

    @property
    def _roles(self) -> set[str | None]:
        """The columns that name, order or split the samples. Each sample has the value of its first step."""
        data = self.table.data
        return {self.sequence.id, self.sequence.order, data.id, data.split.group, data.split.time}

    def learn(self) -> LearntRows:
        data, learnt = self.table.data, self.table.learn()
        id_, order = self.sequence.id, self.sequence.order
        for name in {id_, order}.intersection(data.target):
            problem = f"`{name}` is needed to put the samples together, so it cannot be a target"
            raise InputError(problem, fix="choose another target", key=("data", "target"))
        if order and learnt.types[order].type not in ("number", "date"):
            fix = "name a number or date column, or leave it out to keep the file's order"
            raise InputError(f"`{order}` cannot order the steps", fix=fix, key=("data", "sequence", "order"))
        varying = self._varying(learnt.rows.table.frame)
        stepwise = [
            name
            for name, kind in learnt.types.items()
            if name not in self._roles
            and (name in varying or (kind.type in ("number", "date") and name not in data.target))
        ]
        for name in stepwise:
            if (kind := learnt.types[name].type) not in ("number", "date", "category"):
                fix = "add it to `data.ignore`, or make it a category under `data.types`"
                problem = f"`{name}` changes from step to step, which a column of type {kind} cannot"
                raise InputError(problem, fix=fix, key=("data", "sequence"))
        left_out = learnt.left_out | {id_: "it is `data.sequence.id`"}
        rows = self._grouped(learnt.rows.table, stepwise)
        return LearntRows(rows, learnt.types, left_out, stepwise)

    def read(self, request: Request) -> Iterator[Rows]:
        """The rows of one sample may lie anywhere in the file, so it is read whole."""
        types = {**request.types, self.sequence.id: Text()}
        optional = [name for name in request.optional if name != self.sequence.id]
        whole = joined(self.table.read(Request(types, optional=optional)))
        rows = self._grouped(whole.table, request.stepwise)
        yield replace(rows, ids=rows.column(self.sequence.id))

    def _varying(self, frame: pl.DataFrame) -> list[str]:
        counts = frame.group_by(self.sequence.id).agg(pl.all().drop_nulls().n_unique()).drop(self.sequence.id)
        return [column.name for column in counts if (column > 1).any()]

    def _grouped(self, table: Table, stepwise: Collection[str]) -> Rows:
        """Samples in the order of their first rows, each with its steps in order."""
        id_, order = self.sequence.id, self.sequence.order
        frame = table.frame.with_columns(table.lines.rename(LINE))
        for name in filter(None, (id_, order)):
            for row in frame[name].is_null().arg_true()[:1]:
                raise InputError(f"`{name}` is blank", fix="fill it in on every row", place=table.place(row))
        if order:
            for row in frame.select(~pl.struct(id_, order).is_first_distinct()).to_series().arg_true()[:1]:
                problem = f"`{order}` repeats within `{id_}` {frame[id_][row]}"
                raise InputError(
                    problem, fix="give each step of a sample its own place", place=table.place(row)
                )
            frame = frame.sort(pl.col(LINE).min().over(id_), order)
        constant = [name for name in table.frame.columns if name not in (*stepwise, *self._roles)]
        for name in self._varying(frame.select(id_, *constant)):
            row = frame.select(pl.col(name).drop_nulls().n_unique().over(id_)).to_series().arg_max() or 0
            problem = f"`{name}` changes within `{id_}` {frame[id_][row]}, which it never did in training"
            fix = f"give one `{name}` for each `{id_}`"
            raise InputError(problem, fix=fix, place=replace(table, lines=frame[LINE]).place(row))
        lists = [pl.col(name) for name in frame.columns if name in stepwise]
        firsts = pl.all().exclude(id_, *stepwise).drop_nulls().first()
        grouped = frame.group_by(id_, maintain_order=True).agg(firsts, *lists)
        return Rows(replace(table, frame=grouped.drop(LINE), lines=grouped[LINE]), notes=table.notes)
