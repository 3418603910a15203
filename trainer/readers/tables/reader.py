"""Reading a table that has one sample in each row."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from layers.errors import InputError
from trainer.data.column_types import ColumnType
from trainer.data.rows import LearntRows, Rows
from trainer.readers.base import Reader, Request
from trainer.readers.tables import progress
from trainer.readers.tables.files.header import MissingColumns
from trainer.readers.tables.files.headerless import list_omissions
from trainer.readers.tables.files.opening import TableSource, describe_source
from trainer.readers.tables.names import is_identifier_name
from trainer.readers.tables.reading import learn_table, read_table
from trainer.readers.tables.sampling import Selection


class TableReader(Reader[TableSource]):
    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        return self._learn(known, self._select(is_training=True, may_sample=False))

    def learn_within_bound(self, known: Mapping[str, ColumnType]) -> LearntRows:
        """Learn as `learn` does, but from a sample if the table has over `data.cells_in_memory`."""
        return self._learn(known, self._select(is_training=True, may_sample=True))

    def _select(self, *, is_training: bool, may_sample: bool) -> Selection:
        data = self.data
        most_cells = data.cells_in_memory if may_sample else None
        return Selection(data.where if is_training else None, data.types, most_cells, data.split.seed)

    def _learn(self, known: Mapping[str, ColumnType], selection: Selection) -> LearntRows:
        data = self.data
        # Ignoring an identifier does not make its rows independent, so the split still looks at it.
        ignored_ids = [name for name in data.ignore if is_identifier_name(name) and data.split.type == "auto"]
        ids = [data.id, data.split.group, data.sequence and data.sequence.id, *ignored_ids]
        declared = {name: "text" for name in ids if name and name not in data.target} | data.types
        needed = [name for key, name in data.named_columns() if key[0] not in ("ignore", "types")]
        try:
            with progress.track_reading(describe_source(self.source)):
                learnt = learn_table(
                    self.source,
                    targets=[name for name in data.target if name not in data.combine],
                    declared=declared | {data.weight: "number"} if data.weight else declared,
                    required=[*needed, *ignored_ids],
                    ignore=[name for name in data.ignore if name not in data.combine],
                    format=data.format,
                    known=known,
                    selection=selection,
                )
        except MissingColumns as error:
            keys = {name: ("data", *key) for key, name in reversed(data.named_columns())}
            pairs = zip(error.columns, error.mistakes, strict=True)
            raise InputError.of(
                replace(mistake, key=keys.get(name, ("data", "train"))) for name, mistake in pairs
            ) from None
        rows = Rows(learnt.table, notes=learnt.table.notes)
        return LearntRows(
            rows, learnt.types, learnt.left_out, evidence=learnt.evidence, sampling=learnt.sampling
        )

    def read(self, request: Request) -> Iterator[Rows]:
        tables = read_table(
            self.source,
            request.types,
            optional=request.optional,
            keep_blank_rows=not request.targets and not self.data.sequence,  # each gets its own prediction
            omissions=() if request.targets else list_omissions(self.data),
            format=self.data.format,
            selection=self._select(is_training=request.is_training, may_sample=request.may_sample),
        )
        with progress.track_reading(describe_source(self.source)):
            for table in tables:
                yield Rows(table, notes=table.notes)
