"""Choosing an encoder for each field, and fitting it on the training rows alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from layers.errors import InputError, filed_under, listing
from layers.kinds.pretrained.hub import read_card
from trainer.config.data import DataConfig
from trainer.data.column_types import Category, ColumnType
from trainer.data.encoder import kind_for
from trainer.data.rows import Indices, TrainingField, lengths_of, steps_of, to_natural_key
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import choose_sampler
from trainer.dataset.training_file import TrainingFile, collect_own_types
from trainer.inputs.abilities import HasVocabulary
from trainer.inputs.base import INPUT_KINDS, InputEncoder
from trainer.readers.tables.cells.labels import limit_labels
from trainer.tasks.abilities import ChoosesInputKinds, FollowsFromInputs, LiesOverImage
from trainer.tasks.base import TARGET_ENCODERS, TargetEncoder

StepCounts = dict[str, Indices]
"""By input name, the length of each training sample, for inputs whose steps the file lists one by one."""


def fit_encoding(file: TrainingFile, data: DataConfig, inputs_from: Encoding | None = None) -> Encoding:
    """Choose and fit an encoder for each field of the training file.

    With `inputs_from`, that encoding's input encoders are kept, and columns that they do not read are left out.
    """
    learnt, left_out = file.learnt, dict(file.learnt.left_out)
    fields = {name: field for name, field in file.fields.items() if name not in data.target}
    if inputs_from is None:
        left_out |= {
            name: "it is empty in the training rows" for name, each in fields.items() if _is_empty(each)
        }
        kept = [field for name, field in fields.items() if name not in left_out]
        inputs = _fit_inputs(kept, [file.fields[name] for name in data.target], data)
        inputs = _share_vocabularies(inputs, fields, data)
        inputs = [
            _prepare_for_model(each, fields, data) if each.name in data.prepared_for else each
            for each in inputs
        ]
    else:
        inputs, read = inputs_from.inputs, set(inputs_from.input_fields)
        if clash := read & {*data.target, *data.ignore}:
            fix = "keep it as an input, or train without `train.init_from`"
            raise InputError(
                f"the checkpoint reads {listing(sorted(clash))}", fix=fix, key=("train", "init_from")
            )
        unread = dict.fromkeys(fields, "the checkpoint does not read it") | left_out
        left_out = {name: reason for name, reason in unread.items() if name not in read}
    step_counts = _count_steps(inputs, fields)
    targets = [
        _fit_target(file.fields[name], step_counts, learnt.stepwise, inputs, data) for name in data.target
    ]
    for kind in TARGET_ENCODERS.values():
        if issubclass(kind, FollowsFromInputs):
            targets += kind.implied(data, inputs)
    still_read = {data.weight, data.sequence and data.sequence.order}
    unused = {column for name in left_out.keys() - still_read for column in learnt.combined.get(name, [name])}
    return Encoding(
        types={
            name: _choose_stored_type(file, name, data, inputs_from)
            for name in learnt.types
            if name not in unused
        },
        stepwise=[name for name in learnt.stepwise if name not in left_out],
        combined={name: columns for name, columns in learnt.combined.items() if name not in left_out},
        inputs=inputs,
        aligned=inputs_from.aligned if inputs_from else _find_aligned(step_counts),
        targets=targets,
        weight=data.weight,
        sampler=choose_sampler(data).name,
        left_out={name: reason for name, reason in left_out.items() if name != data.weight},
        evidence={name: text for name, text in learnt.evidence.items() if name not in unused},
    )


def _choose_stored_type(
    file: TrainingFile, name: str, data: DataConfig, inputs_from: Encoding | None
) -> ColumnType:
    """The type to store for a column. A category loses the labels that only held-out rows have."""
    kind = file.learnt.types[name]
    if isinstance(kind, Category) and name in data.labels:  # predictions give the names
        kind = kind.model_copy(update={"dtype": "String"})
    is_inherited = inputs_from is not None and name in inputs_from.input_fields
    if isinstance(kind, Category) and name in file.fields and not is_inherited:
        return limit_labels(kind, file.fields[name].column)
    return kind


def _is_empty(field: TrainingField) -> bool:
    return not field.is_array and not (steps_of(field.column) if field.is_list else field.column).count()


def _fit_inputs(
    fields: Iterable[TrainingField], targets: Iterable[TrainingField], data: DataConfig
) -> list[InputEncoder]:
    """Fit an encoder for each input field, of the kind and with the settings that the `targets` need."""
    choosers = []
    for field in targets:
        target = None if _may_follow_steps(field) else kind_for(field, TARGET_ENCODERS)
        if target and issubclass(target, LiesOverImage):
            data = target.input_settings(field, data)
        if target and issubclass(target, ChoosesInputKinds):
            choosers.append(target.choose_input_kind)
    joint: defaultdict[type[InputEncoder], list[TrainingField]] = defaultdict(list)
    separate = []
    for field in fields:
        if (kind := kind_for(field, INPUT_KINDS)) is None:
            problem = f"`{field.name}` cannot be an input of type {field.type}"
            raise InputError(problem, fix="give it another type", key=("data", "types", field.name))
        for choose in choosers:
            kind = choose(kind)
        if kind.joint_place is None:
            separate.append((kind.fit([field], data), field))
        else:
            joint[kind].append(field)
    inputs = [kind.fit(joint[kind], data) for kind in sorted(joint, key=lambda kind: kind.joint_place or 0)]
    if data.column_order != "file":
        separate.sort(key=lambda pair: _rank_input(*pair))
    inputs += [encoder for encoder, _ in separate]
    if not inputs:
        fix = "add a column, or keep one that was left out by giving its type under `data.types`"
        raise InputError("there is no input to learn from", fix=fix, key=("data", "train"))
    _require_own_names(inputs)
    return inputs


def _rank_input(encoder: InputEncoder, field: TrainingField) -> tuple[int, list[str | int]]:
    """Sort inputs by name, but lists by the size of their vocabulary, since the first leads all that share its steps.

    So words lead their parts of speech, whatever the columns are called.
    """
    return -sum(encoder.signature().levels or ()) if field.is_list else 0, to_natural_key(encoder.name)


def _share_vocabularies(
    inputs: list[InputEncoder], fields: Mapping[str, TrainingField], data: DataConfig
) -> list[InputEncoder]:
    encoders = {encoder.name: encoder for encoder in inputs}
    for index, names in enumerate(data.shared_vocabulary):
        with filed_under("data", "shared_vocabulary", index):
            kinds = {type(encoders[name]) for name in names if name in encoders}
            if len(kinds) != 1 or not all(name in encoders and name in fields for name in names):
                problem = f"{listing(names)} are not all inputs of text or tokens"
                raise InputError(problem, fix="give them such a type under `data.types`")
            if not issubclass(kind := kinds.pop(), HasVocabulary):
                raise InputError(f"`{names[0]}` has no vocabulary", fix="list only fields of text or tokens")
            together = kind.fit_with_one_vocabulary([fields[name] for name in names], data)
        encoders |= {encoder.name: encoder for encoder in together}
    return list(encoders.values())


def _prepare_for_model(
    encoder: InputEncoder, fields: Mapping[str, TrainingField], data: DataConfig
) -> InputEncoder:
    name, source = encoder.name, data.prepared_for[encoder.name].source
    with filed_under("data", "prepared_for", name):
        card = read_card(source)
        if name in fields and (prepared := encoder.prepared_for(card, fields[name], data)):
            return prepared
        problem = f"`{source.model}` reads {card.medium}, and `{name}` is {next(iter(encoder.treatments().values()))}"
        raise InputError(problem, fix="choose a model for that kind of field, or another field with `from:`")


def _require_own_names(inputs: list[InputEncoder]) -> None:
    joining = {layer.type_name for each in inputs if (layer := each.signature().joined_by)}
    names = [*(each.name for each in inputs), *joining]
    if taken := [name for name in names if names.count(name) > 1]:
        problem = f"a field is called `{taken[0]}`, which is also the network's name for table columns"
        raise InputError(problem, fix="rename the field", key=("data", "train"))


def _count_steps(inputs: Iterable[InputEncoder], fields: Mapping[str, TrainingField]) -> StepCounts:
    firsts = {encoder.name: fields.get(next(iter(encoder.treatments()))) for encoder in inputs}
    return {
        name: lengths for name, field in firsts.items() if field and (lengths := field.lengths) is not None
    }


def _find_aligned(step_counts: StepCounts) -> dict[str, str]:
    firsts = {
        name: next(other for other in step_counts if np.array_equal(step_counts[other], own))
        for name, own in step_counts.items()
    }
    return {name: first for name, first in firsts.items() if name != first}


def _fit_target(
    field: TrainingField,
    step_counts: StepCounts,
    stepwise: Iterable[str],
    inputs: list[InputEncoder],
    data: DataConfig,
) -> TargetEncoder:
    if _may_follow_steps(field):
        field = replace(field, timeline=_find_timeline(field, step_counts, field.name in stepwise))
    if (kind := kind_for(field, TARGET_ENCODERS)) is not None:
        return kind.fit(field, inputs, data)
    if field.is_array:
        problem = "has more than one axis or step in a sample"
        fix = "give a label, a number or a vector for each"
    else:
        problem = f"is of type {field.type}"
        fix = f"say `data.types: {{{field.name}: category}}`, or choose another target"
    raise InputError(f"the target `{field.name}` {problem}", fix=fix, key=("data", "target"))


def _may_follow_steps(target: TrainingField) -> bool:
    """Whether a target's lists may have an item for each step of an input, which only the fitted inputs show."""
    return target.is_list and target.type not in collect_own_types()


def _find_timeline(field: TrainingField, step_counts: StepCounts, is_stepwise: bool) -> str | None:
    """Find the input whose steps a target's lists follow. Return None if the lists are plain sets of labels."""
    own = lengths_of(field.column)
    matches = {name: float(np.mean(lengths == own)) for name, lengths in step_counts.items()}
    likeliest = max(matches, key=matches.__getitem__, default=None)
    repeats_items = np.mean(lengths_of(field.column.list.unique()) < own) > 0.1
    if not (is_stepwise or repeats_items or (likeliest and matches[likeliest] >= 0.5)):
        return None
    if likeliest is None:
        fix = "give the input as a list too, or as `tokens` under `data.types`, which splits it at spaces"
        raise InputError(
            f"`{field.name}` has a tag per token, but no input has tokens", fix=fix, key=("data", "target")
        )
    return likeliest
