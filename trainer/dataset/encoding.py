"""The encoding: everything learnt from the training rows about how to turn fields into arrays."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import AfterValidator

from layers.errors import InputError
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.spec import PreparedInput
from layers.options import AS_DICT, Options
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType, RawText, Text
from trainer.data.encoder import stored_as_one_of
from trainer.data.rows import Array, Field, Ragged, Rows, Samples, as_float64, first_true
from trainer.data.tally import Tally
from trainer.dataset.sampler import ROWS, SAMPLERS
from trainer.dataset.vectors import pack_vectors
from trainer.inputs.base import INPUT_KINDS, InputEncoder
from trainer.readers.base import Request
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.tasks.abilities import FeedsNetwork, FollowsFromInputs, TagsText
from trainer.tasks.base import TARGET_ENCODERS, TargetEncoder


class Encoding(Options):
    types: dict[str, ColumnType]
    """How to read each column that is needed."""
    stepwise: list[str]
    """The columns of a long table that have a value for each step."""
    combined: dict[str, list[str]] = {}
    """The columns behind each field of `data.combine`."""
    inputs: list[Annotated[InputEncoder, stored_as_one_of(INPUT_KINDS), AS_DICT]]
    aligned: dict[str, str]
    """For each ragged input with the same lengths as an earlier input, the name of that input."""
    targets: list[Annotated[TargetEncoder, stored_as_one_of(TARGET_ENCODERS), AS_DICT]]
    weight: str | None = None
    """The column of row weights."""
    sampler: Annotated[str, AfterValidator(lambda name: SAMPLERS.called(name).name)] = ROWS
    sampling: dict[str, Any] = {}
    """What the sampler's loader has learnt, such as a forecast's window plan. Only that loader reads it."""
    left_out: dict[str, str]
    """For each column that is neither an input nor a target, the reason."""
    evidence: dict[str, str] = {}
    """For each column whose type is not plain from its cells, the rule that decided it."""
    members: list["Encoding"] = []
    """For an ensemble, the distinct encodings of its members. This one is then fitted on all their rows together."""

    def input_signatures(self) -> dict[str, Input]:
        def build_signature(encoder: InputEncoder) -> Input:
            plain = encoder.signature().clone(aligned_with=self.aligned.get(encoder.name))
            if encoder.card is None or isinstance(plain, PreparedInput):
                return plain
            return PreparedInput.parse(plain.to_dict() | {"card": encoder.card})

        return {each.name: build_signature(each) for each in self.inputs}

    def target_signatures(self) -> dict[str, Target]:
        return {encoder.name: encoder.signature() for encoder in self.targets}

    @property
    def input_fields(self) -> list[str]:
        return list(dict.fromkeys(name for encoder in self.inputs for name in encoder.treatments()))

    @property
    def target_fields(self) -> list[str]:
        return [encoder.name for encoder in self.targets if not isinstance(encoder, FollowsFromInputs)]

    @property
    def supervision_columns(self) -> set[str]:
        """The columns that scoring needs and predicting does not: the targets' columns and the row weights."""
        columns = {column for name in self.target_fields for column in self.combined.get(name, [name])}
        return columns | {self.weight} if self.weight else columns

    def treatments(self) -> dict[str, str]:
        """For each field, a few words that tell the user what is done with it."""
        treatments = (
            {name: text for encoder in self.inputs for name, text in encoder.treatments().items()}
            | {column: f"part of `{name}`" for name, columns in self.combined.items() for column in columns}
            | {name: f"left out: {reason}" for name, reason in self.left_out.items()}
            | {encoder.name: f"target: {encoder.treatment()}" for encoder in self.targets}
            | ({self.weight: "the weight of each row"} if self.weight else {})
        )
        return {
            name: f"{text}; {self.evidence[name]}" if name in self.evidence else text
            for name, text in treatments.items()
        }

    def narrow_to(self, inputs: Collection[str]) -> Self:
        """Give an encoding that reads only the fields of these inputs. Samples that are not rows need all of theirs."""
        kept = [each for each in self.inputs if each.name in inputs]
        if self.sampler != ROWS or len(kept) in (0, len(self.inputs)):
            return self
        unread = set(self.input_fields) - {name for each in kept for name in each.treatments()}
        unread |= {column for name in unread for column in self.combined.get(name, [])}
        changes = {
            "inputs": kept,
            "types": {name: kind for name, kind in self.types.items() if name not in unread},
            "combined": {name: columns for name, columns in self.combined.items() if name not in unread},
            "stepwise": [name for name in self.stepwise if name not in unread],
            "aligned": {
                name: first for name, first in self.aligned.items() if name in inputs and first in inputs
            },
            "targets": [each for each in self.targets if not isinstance(each, FollowsFromInputs)],
        }
        return self.model_copy(update=changes)

    def column_types(self, *, with_targets: bool) -> dict[str, ColumnType]:
        unread = set() if with_targets else self.supervision_columns
        types = {name: kind for name, kind in self.types.items() if name not in unread}
        return types | {
            name: kind for encoder in self.inputs for name, kind in encoder.column_types().items()
        }

    def id_column(self, data: DataConfig) -> str | None:
        """The column that names each prediction: `data.id`, or else `id` unless the network reads or predicts that."""
        return data.id or (None if "id" in map(str.casefold, self.types) else "id")

    def read(
        self,
        source: Readable,
        data: DataConfig,
        *,
        with_targets: bool,
        id_column: str | None = None,
        may_sample: bool = False,
    ) -> Iterator[Rows]:
        """Read the fields that the encoders need, in chunks. The id column and the weights may be absent."""
        unread = set() if with_targets else self.supervision_columns
        types = self.column_types(with_targets=with_targets)
        targets = self.target_fields if with_targets else []
        ids = [id_column] if id_column and id_column not in types else []
        arrays = [
            name for name in (*self.input_fields, *targets) if name not in types and name not in self.combined
        ]
        taggers = [each for each in self.targets if isinstance(each, TagsText) and not with_targets]
        splitting = {each.text_input: each for each in taggers if each.text_input in types}
        types |= {str(name): RawText() for name in splitting}
        optional = [*ids, self.weight] if self.weight else ids
        request = Request(
            dict.fromkeys(ids, Text()) | types,
            arrays,
            optional,
            targets,
            self.stepwise,
            may_sample=may_sample,
        )
        combined = {name: columns for name, columns in self.combined.items() if unread.isdisjoint(columns)}
        for rows in reader_for(source, data).read(request):
            for tagger in splitting.values():
                rows = tagger.split_texts(rows)
            yield pack_vectors(rows, types, combined)

    def encode(self, rows: Rows, tally: Tally, *, with_targets: bool) -> Samples:
        """Encode rows as samples. Without `with_targets`, the only targets are those computed from the inputs."""
        tally.remarks += rows.notes
        inputs = {encoder.name: encoder.encode(rows, tally) for encoder in self.inputs}
        samples = self._add_targets(rows, inputs, tally, with_targets)
        members = []
        for member in self.members:
            own = {
                each.name: inputs[each.name] if each in self.inputs else each.encode(rows, Tally())
                for each in member.inputs
            }
            members.append(member._add_targets(rows, own, Tally(), with_targets))
        return replace(samples, members=members) if members else samples

    def _add_targets(self, rows: Rows, inputs: dict[str, Field], tally: Tally, with_targets: bool) -> Samples:
        wanted = [
            encoder for encoder in self.targets if with_targets or isinstance(encoder, FollowsFromInputs)
        ]
        encoded = {encoder.name: encoder.encode(rows, inputs, tally) for encoder in wanted}
        targets = {name: each.values for name, each in encoded.items()}
        filled = {name: each.filled for name, each in encoded.items() if each.filled is not None}
        tally.blank_steps.update({name: int((~each.values).sum()) for name, each in filled.items()})
        followers = self.aligned | {each.name: each.timeline for each in wanted if each.timeline}
        for name, leader in followers.items():
            _require_equal_lengths(rows, inputs | targets, name, leader)
        for encoder in self.targets:
            if isinstance(encoder, FeedsNetwork):
                inputs = inputs | encoder.make_inputs(targets.get(encoder.name), len(rows))
        return Samples(
            len(rows),
            inputs,
            targets,
            {name: each.labels for name, each in encoded.items()},
            self._read_weights(rows, tally) if with_targets else None,
            filled,
            table=replace(rows.table, frame=pl.DataFrame()),
            files={each.name: paths for each in self.inputs if (paths := each.files(rows)) is not None},
            context={name: each.context for name, each in encoded.items() if each.context},
            precedents=rows.precedents,
        )

    def _read_weights(self, rows: Rows, tally: Tally) -> Array | None:
        if self.weight is None:
            return None
        if self.weight not in rows:
            tally.remarks.append(f"there is no column `{self.weight}`, so all rows count alike")
            return None
        weights = as_float64(rows.column(self.weight))
        if (row := first_true(~(weights >= 0))) is not None:
            found = "blank" if np.isnan(weights[row]) else f"{weights[row]:g}"
            problem = f"the weight `{self.weight}` is {found}"
            fix = "give every row a weight of 0 or more"
            raise InputError(problem, fix=fix, place=rows.table.place(row))
        return weights.copy()


def _require_equal_lengths(rows: Rows, fields: Mapping[str, Field], name: str, leader: str) -> None:
    own, other = fields[name], fields[leader]
    assert isinstance(own, Ragged)
    assert isinstance(other, Ragged)
    if (row := first_true(own.lengths != other.lengths)) is not None:
        problem = f"`{name}` has {own.lengths[row]} items, but `{leader}` has {other.lengths[row]}"
        raise InputError(problem, fix="give one for each step", place=rows.table.place(row))


def change_inputs(
    encoding: Encoding, change: Callable[..., Mapping[str, Field]], samples: Samples, *others: Samples
) -> Samples:
    """Replace some inputs of `samples`, in their own encoding and in those of an ensemble's members.

    `change` is called with each encoding, then `samples` and the `others` in that encoding. It gives the new inputs.
    """
    parts = zip(encoding.members, *(each.members for each in (samples, *others)), strict=True)
    members = [change_inputs(member, change, *own) for member, *own in parts]
    return replace(samples, inputs={**samples.inputs, **change(encoding, samples, *others)}, members=members)
