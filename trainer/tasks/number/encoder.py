"""A target that is a number, for each sample or for each step."""

from collections.abc import Mapping

import numpy as np

from layers.errors import InputError, counted
from layers.graph import Target
from trainer.config.table_format import TableFormat
from trainer.data.rows import Field, Rows, TrainingField, as_float64, lengths_of, sample_of
from trainer.data.tally import Tally
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.number.sentinels import find_stray


class QuantityEncoder(TargetEncoder, kind="number"):
    """Encodes a target that is a number. Values stay in the user's units, since the network's head stores the scale."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "number" and not field.is_array

    def signature(self) -> Target:
        return Target("number", timeline=self.timeline)

    def treatment(self) -> str:
        return f"regression at each step of `{self.timeline}`" if self.timeline else "regression"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        return self.from_entries(rows, self.read_entries(rows).fill_null(0).to_numpy().astype(np.float64))

    def check_sentinels(self, rows: Rows, format: TableFormat) -> None:
        values = as_float64(self.read_entries(rows))
        stray = find_stray(values[~np.isnan(values)], format.not_missing)
        if stray is None:
            return
        found = np.flatnonzero(values == stray.value)
        row = sample_of(found[0], lengths_of(rows.column(self.name))) if self.timeline else int(found[0])
        raise InputError(
            f"the target `{self.name}` is {stray.value:.15g} in {counted(len(found), 'row')}, "
            f"far from its other values ({stray.low:.6g} to {stray.high:.6g})",
            fix=f"correct it; if it stands for a missing value, add {stray.value:.15g} to `data.format.missing`; "
            "if it is real, add it to `data.format.not_missing`",
            place=rows.table.place(row),
        )
