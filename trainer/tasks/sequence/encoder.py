"""A target that is a sequence of any length: a transcript, a spelling, a translation."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.tasks.sequence.target import MAX_UNITS, NOTHING, SequenceTarget, Unit, name_prefix
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, count_labels
from trainer.data.rows import Field, Ragged, Rows, TrainingField, first_true, lengths_of, steps_of, values_of
from trainer.data.tally import Tally
from trainer.inputs.audio.encoder import AudioEncoder
from trainer.inputs.base import InputEncoder, Layers
from trainer.inputs.image.encoder import ImageEncoder
from trainer.inputs.text.tokenizer import split_units
from trainer.tasks.abilities import ChoosesInputKinds, FeedsNetwork
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.classes.encoder import MAX_CLASSES, append_unseen
from trainer.tasks.recipe import Recipe
from trainer.tasks.sequence.lines.encoder import LineEncoder
from trainer.tasks.sequence.network import build_sequence_network, choose_recipe, suits_ctc
from trainer.tasks.sequence.speech.encoder import SpeechEncoder

TRUE_TEXT = "text"
"""The key of the true sequences, as text, in the context of a batch of predictions."""
WHOLE_KINDS: dict[type[InputEncoder], type[InputEncoder]] = {
    AudioEncoder: SpeechEncoder,
    ImageEncoder: LineEncoder,
}


class SequenceEncoder(ChoosesInputKinds, FeedsNetwork, kind="sequence"):
    """Encodes sequences as `(samples, longest)` of codes. Units count from 1, and `NOTHING` pads."""

    own_types = {"sequence": "text"}

    unit: Unit
    labels: list[str]
    longest: int
    follows_input: bool
    """Whether the inputs are such that the default network uses CTC."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type in ("sequence", "text") and not field.is_array

    @classmethod
    def choose_input_kind(cls, usual: type[InputEncoder]) -> type[InputEncoder]:
        return WHOLE_KINDS.get(usual, usual)

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        name = field.name
        if not field.is_declared and all(each.is_table_part for each in inputs):
            raise InputError(
                f"the target `{name}` has its own value in nearly every row, and no input is a text or a file",
                fix=f"choose another target, or say `data.types: {{{name}: category}}` or `{{{name}: sequence}}`",
                key=("data", "target"),
            )
        if data.augment and data.augment.mixup:
            problem = f"`{name}` is a sequence, which cannot be blended"
            raise InputError(problem, fix="remove `mixup`", key=("data", "augment", "mixup"))
        unit: Unit = "item" if field.is_list else data.units.get(name, "character")
        sequences = _split(field.column, unit)
        labels = sorted(count_labels(steps_of(sequences)))
        if not 1 <= len(labels) <= MAX_CLASSES:
            problem = f"`{name}` has {len(labels):,} different {unit}s, and may have 1 to {MAX_CLASSES:,}"
            raise InputError(problem, fix=f"say `data.units: {{{name}: character}}`", key=("data", "target"))
        longest = int(lengths_of(sequences).max())
        return cls(name=name, unit=unit, labels=labels, longest=longest, follows_input=suits_ctc(inputs))

    def signature(self) -> SequenceTarget:
        return SequenceTarget("sequence", tuple(self.labels), unit=self.unit, longest=self.longest)

    def treatment(self) -> str:
        return f"a sequence of up to {self.longest:,} {self.unit}s, of {len(self.labels):,} different ones"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        sequences = _split(rows.column(self.name), self.unit)
        units, lengths = steps_of(sequences), lengths_of(sequences)
        if (row := first_true(lengths > MAX_UNITS)) is not None:
            problem = f"`{self.name}` has {lengths[row]:,} {self.unit}s, and the limit is {MAX_UNITS:,}"
            raise InputError(problem, fix="cut the sample into shorter ones", place=rows.table.place(row))
        labels = append_unseen(self.labels, count_labels(units), tally.unseen_labels[self.name])
        codes = np.full((len(rows), lengths.max(initial=1)), NOTHING, np.int32)
        codes[np.arange(codes.shape[1]) < lengths[:, None]] = codes_of(units, labels, first=1)
        texts = sequences.list.join(self.signature().joiner).to_numpy()
        return EncodedTarget(codes, labels, context={TRUE_TEXT: texts})

    def make_inputs(self, target: Field | None, samples: int) -> dict[str, Field]:
        """Give a decoder the mark of the start, and then each true unit. An unseen unit reads as that mark."""
        codes = np.empty((samples, 0), np.int32) if target is None else values_of(target)
        started = np.pad(codes, [(0, 0), (1, 0)], constant_values=NOTHING)
        lengths = np.count_nonzero(codes, axis=1) + 1
        steps = started[np.arange(started.shape[1]) < lengths[:, None]]
        return {name_prefix(self.name): Ragged(np.where(steps > len(self.labels), NOTHING, steps), lengths)}

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        sequences = [each.name for each in targets if isinstance(each, SequenceEncoder)]
        others = [each for each in targets if each.name not in sequences]
        return build_sequence_network(inputs, sequences, others, is_pretrained=is_pretrained)

    def recipe(self) -> Recipe:
        return choose_recipe(self.name, uses_ctc=self.follows_input)


def _split(cells: pl.Series, unit: Unit) -> pl.Series:
    return cells if unit == "item" else split_units(cells, unit)
