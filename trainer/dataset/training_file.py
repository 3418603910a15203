"""Reading the training file: its fields, its labelled rows, and which of them are held out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from layers.discovery import load_installed_plugins
from layers.errors import InputError, Mistakes, nearest, suggestion
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType, list_column_types
from trainer.data.encoder import Encoder, kind_for
from trainer.data.rows import Array, Indices, LearntRows, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.split_plans import find_copies, find_group, plan_split
from trainer.dataset.splits import SplitPlan, hold_out, limit_rows
from trainer.dataset.vectors import find_combined_columns, pack_vectors
from trainer.inputs.base import INPUT_KINDS
from trainer.readers.sources import reader_for
from trainer.readers.tables.inference import NEARLY_ALL
from trainer.readers.tables.reader import TableReader
from trainer.tasks.base import TARGET_ENCODERS

LEAST_ROWS = 100
"""A target whose labels nearly all differ is taken for free text only if there are at least this many training rows.

In fewer rows, even real classes may not repeat.
"""


@dataclass(frozen=True)
class TrainingFile:
    learnt: LearntRows
    fields: dict[str, TrainingField]
    training: Indices
    validation: Indices | None
    plan: SplitPlan | None
    """How the validation rows were chosen, if they come from this file."""
    has_copies: bool
    """Whether the file's rows repeat more often than chance explains."""


def collect_own_types() -> dict[str, str]:
    """The types that input kinds and tasks add to `data.types`, each with the column type as which it is read."""
    kinds: list[type[Encoder]] = [*INPUT_KINDS.values(), *TARGET_ENCODERS.values()]
    return {name: column_type for kind in kinds for name, column_type in kind.own_types.items()}


def read_training_file(
    data: DataConfig, tally: Tally, earlier: Encoding | None = None, *, new_targets: bool = False
) -> TrainingFile:
    """Read the training source, drop rows without a target, and choose the validation rows.

    The columns of an `earlier` encoding must be there, and keep their types. With `new_targets` that holds only for
    its inputs.
    """
    learnt = _learn(data, earlier, new_targets)
    rows = keep_labelled(pack_vectors(learnt.rows, learnt.types, learnt.combined), data.target, data, tally)
    roles = {
        "id": data.id,
        "weight": data.weight,
        "split.group": data.split.group,
        "sequence.order": data.sequence and data.sequence.order,
    }
    left_out = learnt.left_out | dict.fromkeys(data.ignore, "it is under `data.ignore`")
    left_out |= {
        name: f"it is `data.{role}`" for role, name in roles.items() if name and name not in data.target
    }
    learnt = replace(learnt, rows=rows, left_out=left_out)
    group = find_group(learnt, data)
    if group is not None and group not in left_out:
        learnt = replace(learnt, left_out=left_out | {group: "it is an identifier that repeats"})

    everything = np.arange(len(rows))
    holds_out = isinstance(data.validation, float) and data.validation > 0
    fields = _make_fields(learnt, data, everything)
    copies = None
    used = {name: field for name, field in fields.items() if name not in learnt.left_out}
    if earlier is None:
        _check_learnable(fields, learnt.left_out, data)
    if len(data.sources()) > 1 or (holds_out and data.split.type == "auto"):
        copies = find_copies(list(used.values()), data.target)
    if not holds_out:
        training = limit_rows(everything, learnt, data)
        return TrainingFile(
            learnt, _make_fields(learnt, data, training), training, None, None, copies is not None
        )
    inputs = {name: field for name, field in used.items() if name not in data.target}
    plan = plan_split(learnt, data, group, copies, inputs)
    training, validation = hold_out(plan, learnt, data)
    if learnt.sampling is not None:  # rows that were not drawn at random would skew the scores
        validation = validation[~learnt.sampling.flag_added(rows.table)[validation]]
    training = limit_rows(training, learnt, data)
    fields = _make_fields(learnt, data, training)
    return TrainingFile(learnt, fields, training, validation, plan, copies is not None)


def _check_learnable(
    fields: Mapping[str, TrainingField], left_out: Mapping[str, str], data: DataConfig
) -> None:
    """Reject a table whose inputs were all left out."""
    if left_out and fields.keys() <= {*left_out, *data.target}:
        reasons = "; ".join(f"`{name}` is left out, as {why}" for name, why in islice(left_out.items(), 5))
        fix = (
            "add a column, or keep one that was left out by giving its type under `data.types`; "
            f"to read single words letter by letter, say `data.units: {{{next(iter(left_out))}: character}}`"
        )
        raise InputError(f"there is no input to learn from: {reasons}", fix=fix, key=("data", "train"))


def _learn(data: DataConfig, earlier: Encoding | None, new_targets: bool) -> LearntRows:
    data = data.clone(types=resolve_declared_types(data))
    known: dict[str, ColumnType] = {}
    if earlier is not None:
        unread = earlier.supervision_columns if new_targets else set()
        known = {name: kind for name, kind in earlier.types.items() if name not in unread}
        kept = {name: columns for name, columns in earlier.combined.items() if unread.isdisjoint(columns)}
        data = data.clone(combine=data.combine | kept)
        if data.sequence and not new_targets:
            per_step = [name for name in data.target if name in earlier.stepwise]
            data = data.clone(sequence=data.sequence.clone(per_step=per_step))
    learnt = _read_source(data, known)
    numeric = [
        name
        for name, kind in learnt.types.items()
        if name in data.labels and name not in data.types and kind.type in ("number", "vector")
    ]
    # Integers that have names are classes, however many they are.
    retyped = dict.fromkeys(numeric, "category") | dict.fromkeys(
        _find_free_texts(learnt, data, known), "text"
    )
    if retyped:
        data = data.clone(types=data.types | retyped)
        learnt = _read_source(data, known)
    combined = find_combined_columns(data, {**learnt.types, **learnt.left_out})
    if any(column in learnt.left_out for columns in combined.values() for column in columns):
        # Named columns are never left out.
        learnt = _read_source(data.clone(combine=combined), known)
    return replace(learnt, combined=combined)


def _read_source(data: DataConfig, known: Mapping[str, ColumnType]) -> LearntRows:
    reader = reader_for(data.sources()["train"], data)
    return reader.learn_within_bound(known) if isinstance(reader, TableReader) else reader.learn(known)


def _find_free_texts(learnt: LearntRows, data: DataConfig, known: Collection[str]) -> Iterator[str]:
    """Name the targets that would be classes, but for having their own value in nearly every row."""
    fields = _make_fields(learnt, data, np.arange(len(learnt.rows)))
    for field in (fields[name] for name in data.target if name in fields and name not in known):
        if field.type != "category" or field.is_declared or field.is_list or field.is_array:
            continue
        filled = field.column.drop_nulls()
        are_unique = len(filled) >= LEAST_ROWS and filled.n_unique() > NEARLY_ALL * len(filled)
        if are_unique and (kind := kind_for(field, TARGET_ENCODERS)) and kind.is_fallback:
            yield field.name


def resolve_declared_types(data: DataConfig) -> dict[str, str]:
    """Check `data.types`, and replace each type that a task or input kind adds by the column type that readers know."""
    if set(data.types.values()) - {*list_column_types(), *collect_own_types()}:
        load_installed_plugins()
    read_as = {name: name for name in list_column_types()} | collect_own_types()
    mistakes = Mistakes()
    for name, declared in data.types.items():
        with mistakes.gather("data", "types", name):
            if declared not in read_as:
                fix = suggestion(declared, read_as)
                if not nearest(declared, read_as):
                    fix += ", or name its plug-in with --plugin FILE"
                raise InputError(f"`{name}` cannot be of type `{declared}`", fix=fix)
    mistakes.raise_any()
    return {
        name: read_as[declared] for name, declared in data.declared_types.items() if name not in data.combine
    }


def _make_fields(learnt: LearntRows, data: DataConfig, training: Indices) -> dict[str, TrainingField]:
    def make_field(name: str) -> TrainingField:
        own_type = learnt.types[name].type if name in learnt.types else None
        members = learnt.combined.get(name, ())
        kind, is_declared = data.types.get(name, own_type), name in data.declared_types
        return TrainingField(name, kind, learnt.rows, training, is_declared, None, members, data.format)

    return {name: make_field(name) for name in (*learnt.rows.table.frame.columns, *learnt.rows.arrays)}


def keep_labelled(rows: Rows, targets: Sequence[str], data: DataConfig, tally: Tally) -> Rows:
    """Keep the samples that have every target, and count the others in `tally`. A blank target is never imputed."""
    is_blank = find_unlabelled(rows, targets, data)
    tally.blank_targets += int(is_blank.sum())
    if is_blank.all():
        raise InputError(
            "no row has a target", fix="give rows with the target filled in", place=rows.table.source
        )
    return rows.take(np.flatnonzero(~is_blank)) if is_blank.any() else rows


def find_unlabelled(rows: Rows, targets: Sequence[str], data: DataConfig) -> Array:
    """Flag the samples that lack a target."""
    is_blank = np.zeros(len(rows), bool)
    for name in targets:
        is_blank |= _is_blank(rows, name, data.partly_labelled == "keep")
    return is_blank


def _is_blank(rows: Rows, name: str, keeps_partly_labelled: bool) -> Array:
    if name in rows.arrays:
        array = rows.arrays[name]
        has_gaps = isinstance(array, np.ndarray) and array.ndim == 2 and array.dtype.kind == "f"
        return np.asarray(np.isnan(values_of(array)).any(1)) if has_gaps else np.zeros(len(rows), bool)
    column = rows.column(name)
    if not isinstance(column.dtype, pl.List):
        return column.is_null().to_numpy()
    gaps = column.list.eval(pl.element().cast(pl.String).fill_null("") == "").list.sum()
    is_blank = (gaps > 0) & (gaps == column.list.len()) if keeps_partly_labelled else gaps > 0
    return is_blank.fill_null(True).to_numpy()
