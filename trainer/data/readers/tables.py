"""A table with one sample in each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.readers.base import Request
from trainer.data.rows import LearntRows, Rows
from trainer.tables import progress
from trainer.tables.header import MissingColumns
from trainer.tables.reading import learn_table, read_table
from trainer.tables.sources import TableSource, table_name


@dataclass(frozen=True)
class TableReader:
    source: TableSource
    data: DataConfig

    def learn(self) -> LearntRows:
        data = self.data
        ids = [data.id, data.split.group, data.sequence.id if data.sequence else None]
        verbatim = {name: "text" for name in ids if name and name not in data.target}
        try:
            with progress.reading(table_name(self.source)):
                learnt = learn_table(
                    self.source,
                    targets=data.target,
                    declared=verbatim | data.types,
                    required=[
                        name for key, name in data.named_columns() if key[0] not in ("ignore", "types")
                    ],
                    ignore=data.ignore,
                    format=data.format,
                )
        except MissingColumns as error:
            keys = {name: ("data", *key) for key, name in reversed(data.named_columns())}
            pairs = zip(error.columns, error.mistakes, strict=True)
            raise InputError.of(replace(mistake, key=keys[name]) for name, mistake in pairs) from None
        return LearntRows(Rows(learnt.table, notes=learnt.table.notes), learnt.types, learnt.left_out)

    def read(self, request: Request) -> Iterator[Rows]:
        tables = read_table(
            self.source,
            request.types,
            optional=request.optional,
            keep_blank_rows=not request.targets and not self.data.sequence,  # each gets its own prediction
            format=self.data.format,
        )
        with progress.reading(table_name(self.source)):
            for table in tables:
                yield Rows(table, notes=table.notes)
