"""A commented run file that spells out what a job has decided."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from layers.base import Layer
from layers.declarations import layer_names
from layers.options import Options
from trainer.config.overrides import Override
from trainer.config.run import RunConfig
from trainer.config.yaml_text import dump
from trainer.data.column_types import list_column_types
from trainer.job import Job
from trainer.streams import escape_line

SCHEMA_FILE = "stackfit.schema.json"
MOST_LIKE_COLUMNS, LIKE_COLUMNS_SHOWN = 12, 3
"""When a run file lists column types, a long series of neighbouring columns of one type is shortened.

If it has more than `MOST_LIKE_COLUMNS` columns, only `LIKE_COLUMNS_SHOWN` are listed. The types of the others are
inferred again when the file is used.
"""
SHOWN = {
    "optimizer": {"type": "adamw, adam, sgd or rmsprop", "lr": "", "weight_decay": ""},
    "schedule": {"type": "cosine, constant, one_cycle, step or plateau"},
    "train": {
        "epochs": "",
        "batch_size": "",
        "patience": "stop after this many epochs without a better score",
        "seed": "",
    },
}
"""By section, the keys that a run file spells out even at their defaults, each with its comment."""


def format_run_file(job: Job, typed_paths: Sequence[Override]) -> str:
    """Write a job's settings as commented YAML. `typed_paths` restore the data paths as the user typed them."""
    config, full = job.config, job.config.to_dict()
    settings = {name: _dump_changed(section) for name, section in config if isinstance(section, Options)}
    for override in typed_paths:
        override.apply(settings)
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        f"# For completion in your editor: stackfit schema > {SCHEMA_FILE}",
        "# Train with `stackfit train FILE`. Any key can be changed there too, as in `train.epochs=3`.",
        *_write_data(job, settings["data"]),
        *([f"# {job.dataset.summary}."] if job.dataset.summary else []),
        *(f"# Note: {escape_line(note)}." for note in job.source_notes),
        "network:",
        "  layers:  # each reads the one before it, unless it says `from:`",
        *_write_layers(config.network.layers or [], indent=4),
    ]
    for name in ("engine", "optimizer", "schedule", "train", "sweep"):
        comments = SHOWN.get(name, {})
        if section := {key: full[name][key] for key in comments if key in full[name]} | settings[name]:
            lines += [
                f"{name}:",
                *(_write_line(key, value, 2, comments.get(key, "")) for key, value in section.items()),
            ]
    others = [
        name
        for name in ("logger", "callbacks", "plugins")
        if getattr(config, name) != getattr(RunConfig(), name)
    ]
    return "\n".join([*lines, *(_write_line(name, full[name], 0) for name in others)])


def _dump_changed(options: Options) -> dict[str, Any]:
    """Give the options that differ from their defaults, without any nested layers."""
    return options.model_dump(exclude_defaults=True, exclude={"layers", "shortcut"})


def _write_line(key: str, value: object, indent: int, comment: str = "") -> str:
    line = f"{' ' * indent}{dump(key, inline=True)}: {dump(value, inline=True)}"
    return f"{line}  # {escape_line(' '.join(comment.split()))}" if comment else line


def _write_data(job: Job, data: dict[str, Any]) -> Iterator[str]:
    encoding, targets = job.dataset.encoding, job.config.data.target
    data = data | {"target": targets[0] if len(targets) == 1 else targets}
    if data.get("column_order") == "name":  # left open, so that a `reshape` added later gets the file's
        del data["column_order"]
    data.pop("prepared_for", None)  # it follows from the layers
    if not targets:
        del data["target"]
    treatments = encoding.treatments()
    combined = {name for each in encoding.combined.values() for name in each}
    declarable = list_column_types()
    types = {name: kind.type for name, kind in encoding.types.items() if name not in combined}
    types = {name: kind for name, kind in types.items() if kind in declarable}
    types |= {each.name: own for each in encoding.targets if (own := each.declared_type())}
    types |= data.pop("types", {})
    yield "data:  # paths start from the folder of this file"
    yield from (_write_line(key, value, 2) for key, value in data.items())
    hints = {
        "test": "FILE  # scored once, at the end",
        "validation": "0.1  # a share of the training rows, or a file",
    }
    yield from (f"  # {key}: {hint}" for key, hint in hints.items() if key not in data)
    if types:
        yield "  types:  # as inferred"
        for (kind, is_declared), run in groupby(
            types, lambda name: (types[name], name in job.config.data.types or name in targets)
        ):
            names = list(run)
            is_folded = len(names) > MOST_LIKE_COLUMNS and not is_declared
            for name in names[:LIKE_COLUMNS_SHOWN] if is_folded else names:
                treatment = treatments.get(name, "")
                yield _write_line(name, kind, 4, "" if treatment == kind else treatment)
            if is_folded:
                rest = f"{len(names) - LIKE_COLUMNS_SHOWN:,} more of type {kind}, up to {names[-1]}"
                yield f"    # and {escape_line(' '.join(rest.split()))}"
    for name, reason in encoding.left_out.items():
        yield "  # " + " ".join(f"{name} is left out: {reason}".split())


def _write_layers(layers: Sequence[Layer], indent: int) -> Iterator[str]:
    """Write layers as a person would: without default options, or the names that they would get anyway."""
    written = [_as_written(layer) for layer in layers]
    given_anyway = layer_names([each["type"] for each in written])
    for layer, options, name in zip(layers, written, given_anyway, strict=True):
        options = {key: value for key, value in options.items() if (key, value) != ("name", name)}
        stacks = {key: inner for key in ("layers", "shortcut") if (inner := getattr(layer, key, None))}
        if not stacks:
            yield f"{' ' * indent}- {dump(options if len(options) > 1 else options['type'], inline=True)}"
            continue
        first, *rest = (_write_line(key, value, indent + 2) for key, value in options.items())
        yield from (f"{' ' * indent}- {first.lstrip()}", *rest)
        for key, inner in stacks.items():
            yield from (f"{' ' * indent}  {key}:", *_write_layers(inner, indent + 4))


def _as_written(layer: Layer) -> dict[str, Any]:
    """Give a layer's type and changed options, using a shorthand such as `relu` where one fits."""
    options = _dump_changed(layer)
    if "from" in options and len(options["from"]) == 1:
        options["from"] = options["from"][0]
    for name, implied in layer.shorthands().items():
        if implied.items() <= layer.own_options().items():
            return {"type": name} | {key: value for key, value in options.items() if key not in implied}
    return {"type": layer.type_name} | options
