"""Reading a long table, which has a row for each step and a sample for each value of `data.sequence.id`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import polars as pl

from layers.errors import InputError
from trainer.config.data import SequenceConfig
from trainer.data.column_types import ColumnType, Text
from trainer.data.rows import LearntRows, Rows, first_true, join_rows
from trainer.data.table import Table
from trainer.readers.base import Reader, Request
from trainer.readers.tables.files.opening import TableSource
from trainer.readers.tables.reader import TableReader

LINE, STEP = "\0line", "\0step"
LEAST_SAMPLES = 5
RARE_SHARE = 0.05


class LongTableReader(Reader[TableSource]):
    """Groups the rows of a long table into samples.

    Number and date inputs get a value for each step. Other columns do so only if they vary within a sample.
    """

    @property
    def table(self) -> TableReader:
        return TableReader(self.source, self.data)

    @property
    def sequence(self) -> SequenceConfig:
        assert self.data.sequence is not None
        return self.data.sequence

    @property
    def _roles(self) -> set[str | None]:
        """The columns that name, order or split the samples. For these, a sample takes the value of its first step."""
        data = self.data
        return {self.sequence.id, self.sequence.order, data.id, data.split.group, data.split.time}

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        data, learnt = self.data, self.table.learn(known)
        id_, order, table = self.sequence.id, self.sequence.order, learnt.rows.table
        if taken := [name for name in data.target if name in (id_, order)]:
            problem = f"`{taken[0]}` is needed to put the samples together, so it cannot be a target"
            raise InputError(problem, fix="choose another target", key=("data", "target"))
        if order and learnt.types[order].type not in ("number", "date"):
            fix = "name a number or date column, or leave it out to keep the file's order"
            raise InputError(f"`{order}` cannot order the steps", fix=fix, key=("data", "sequence", "order"))
        varying = self._find_varying_columns(table.frame)
        for name in data.target:
            if name in varying and name not in self.sequence.per_step:
                self._check_stray_change(table, name)
        useless = [
            name for name in varying if name in (*learnt.left_out, *data.ignore) and name not in self._roles
        ]
        types = {name: kind for name, kind in learnt.types.items() if name not in useless}
        stepwise = [
            name
            for name, kind in types.items()
            if name not in (*self._roles, data.weight)
            and (
                name in (*varying, *self.sequence.per_step)
                or (kind.type in ("number", "date") and name not in data.target)
            )
        ]
        for name in stepwise:
            if (kind := learnt.types[name].type) not in ("number", "date", "category"):
                fix = "add it to `data.ignore`, or make it a category under `data.types`"
                problem = f"`{name}` changes from step to step, which a column of type {kind} cannot"
                raise InputError(problem, fix=fix, key=("data", "sequence"))
        left_out = learnt.left_out | {id_: "it is `data.sequence.id`"}
        rows = self._group_steps(replace(table, frame=table.frame.drop(useless)), stepwise)
        return LearntRows(rows, types, left_out, stepwise, learnt.evidence)

    def _check_stray_change(self, table: Table, target: str) -> None:
        """Reject a target that is constant within most samples but varies in a few, which suggests typos."""
        id_, value = self.sequence.id, pl.col(target)
        samples = table.frame.group_by(id_).agg(value.drop_nulls().n_unique(), filled=value.count())
        changing, telling = int((samples[target] > 1).sum()), int((samples["filled"] > 1).sum())
        if telling < LEAST_SAMPLES or changing > max(RARE_SHARE * telling, 1):
            return
        # The first row whose value is the rarest of a sample that has several.
        counted = table.frame.select(id_, target, copies=pl.len().over(id_, target)).filter(
            value.is_not_null()
        )
        is_odd = (value.n_unique().over(id_) > 1) & (pl.col("copies") == pl.col("copies").min().over(id_))
        row = table.frame[target].is_not_null().arg_true()[counted.select(is_odd).to_series().arg_true()[0]]
        raise InputError(
            f"`{target}` changes within `{id_}` {table.frame[id_][row]}, but is the same at every step of "
            f"{telling - changing:,} of the {telling:,} samples",
            fix="correct it; if it has a value for each step, add it to `data.sequence.per_step`",
            place=table.place(row),
        )

    def read(self, request: Request) -> Iterator[Rows]:
        """Read the table as one chunk, since the rows of a sample may lie anywhere in the file."""
        types = {**request.types, self.sequence.id: Text()}
        optional = [name for name in request.optional if name != self.sequence.id]
        whole = join_rows(self.table.read(Request(types, optional=optional)))
        rows = self._group_steps(whole.table, request.stepwise)
        yield replace(rows, ids=rows.column(self.sequence.id))

    def _find_varying_columns(self, frame: pl.DataFrame) -> list[str]:
        counts = frame.group_by(self.sequence.id).agg(pl.all().drop_nulls().n_unique()).drop(self.sequence.id)
        return [column.name for column in counts if (column > 1).any()]

    def _group_steps(self, table: Table, stepwise: Collection[str]) -> Rows:
        """Group rows into samples, in the order of their first rows. `stepwise` columns become lists in step order."""
        id_, order = self.sequence.id, self.sequence.order
        frame = table.frame.with_columns(table.lines.rename(LINE))
        for name in filter(None, (id_, order)):
            if (row := first_true(frame[name].is_null())) is not None:
                raise InputError(f"`{name}` is blank", fix="fill it in on every row", place=table.place(row))
        if order:
            is_repeat = frame.select(~pl.struct(id_, order).is_first_distinct()).to_series()
            if (row := first_true(is_repeat)) is not None:
                problem = f"`{order}` repeats within `{id_}` {frame[id_][row]}"
                raise InputError(
                    problem, fix="give each step of a sample its own place", place=table.place(row)
                )
            frame = frame.sort(pl.col(LINE).min().over(id_), order)
        constant = [name for name in table.frame.columns if name not in (*stepwise, *self._roles)]
        if changing := self._find_varying_columns(frame.select(id_, *constant)):
            name = changing[0]
            row = frame.select(pl.col(name).drop_nulls().n_unique().over(id_)).to_series().arg_max() or 0
            problem = f"`{name}` changes within `{id_}` {frame[id_][row]}, but holds for a whole sample"
            fix = f"give one `{name}` for each `{id_}`"
            raise InputError(problem, fix=fix, place=replace(table, lines=frame[LINE]).place(row))
        lists = [pl.col(name) for name in frame.columns if name in stepwise]
        lists += [pl.col(order).alias(STEP)] if order else []
        firsts = pl.all().exclude(id_, *stepwise).drop_nulls().first()
        grouped = frame.group_by(id_, maintain_order=True).agg(firsts, *lists)
        samples = replace(table, frame=grouped.drop(LINE, STEP, strict=False), lines=grouped[LINE])
        return Rows(samples, step_ids=grouped[STEP].rename(order) if order else None, notes=table.notes)
