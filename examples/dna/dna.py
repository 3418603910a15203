"""An input kind of your own: DNA sequences, chosen by `data.types: {COLUMN: dna}`. `run.yaml` names this file."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import polars as pl

from layers import InputError
from layers.kinds.boundary.spec import Input
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Ragged, Rows, TrainingField, first_true
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.inputs.probes import Probe, Probes

BASES = "ACGT"
UNKNOWN = "N"


class DnaEncoder(InputEncoder, kind="dna"):
    """A one-hot step for each base, in either letter case. `N` is all zeros, and a blank cell has no steps."""

    own_types = {"dna": "text"}  # the name under `data.types`, and how its cells are read

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        """Whatever a kind learns from the training rows goes in fields of its class, which checkpoints store."""
        return cls(name=fields[0].name)

    def signature(self) -> Input:
        return Input(shape=[None, len(BASES)])

    def treatments(self) -> dict[str, str]:
        return {self.name: f"DNA, one-hot in the order {BASES}"}

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        sequences = rows.column(self.name).fill_null("").str.to_uppercase()
        strays = sequences.str.extract(f"([^{BASES}{UNKNOWN}])")
        if (row := first_true(strays.is_not_null())) is not None:
            problem = f"`{self.name}` has the letter {strays[row]!r}, which is no base"
            raise InputError(problem, fix=f"write {UNKNOWN} for an unknown base", place=rows.table.place(row))
        lengths = rows.step_counts(sequences.str.extract_all("."))
        tally.empty_sequences += Counter({self.name: int((lengths == 0).sum())})
        letters = np.frombuffer("".join(sequences).encode(), np.uint8)
        return Ragged((letters[:, None] == list(BASES.encode())).astype(np.float32), lengths)

    def default_layers(self) -> Layers:
        """Each filter learns a motif, and the pool asks how well it matches anywhere."""
        return [
            {"type": "conv1d", "name": "motifs", "filters": 32, "kernel": 9},
            "relu",
            {"type": "global_pool", "kind": "max"},
        ]

    def probe(self, probes: Probes) -> Probe:
        """Made-up cells, on which `stackfit export` holds the ONNX model to `predict`."""
        letters = list(BASES + UNKNOWN)
        return {self.name: pl.Series(["".join(probes.random.choice(letters, n)) for n in probes.lengths])}

    def preview_steps(self, sample: Array) -> list[str]:
        return [BASES[step.argmax()] if step.any() else UNKNOWN for step in sample]

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        """What the report shows among the worst mistakes."""
        return {self.name: "".join(self.preview_steps(sample))} if self.name in wanted else {}
