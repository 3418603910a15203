"""A sweep of an earlier format, whose remaining runs must read their data as its finished ones did."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from trainer.storage import folders
from trainer.storage.upgrade.stored import Stored

ABSENT = object()


def upgrade_sweep(
    record: Stored,
    folder: Path,
    encoding_of: Callable[[Path], Stored | None],
    upgrade_config: Callable[[Stored, Stored | None], Stored],
) -> Stored:
    """Give the fields of an old `sweep.json` that change in the newest format.

    A trial keeps the digest of its data only if it has a checkpoint, since computing that digest again needs the
    checkpoint's encoding.
    """
    valid = [trial for trial in record["trials"] if trial["config"]]
    own = {
        trial["number"]: _read_encoding(_find_first_run(folder, record, trial), encoding_of)
        for trial in valid
    }
    shared = {_describe_reading(trial): own[trial["number"]] for trial in valid if own[trial["number"]]}
    if record["search_trials"] and any(map(_varies_data, valid)):
        shared = {}  # one list of arguments cannot name the columns of all the trials to come

    def upgraded(trial: Stored) -> Stored:
        if not trial["config"]:
            return trial
        config = upgrade_config(trial["config"], shared.get(_describe_reading(trial)))
        return trial | {
            "config": config,
            "data_digest": trial["data_digest"] if own[trial["number"]] else None,
        }

    arguments = list(record["arguments"])
    if valid and record["search_trials"]:  # further trials are composed from the arguments
        first = valid[0]
        changes = _list_changes("data", first["config"]["data"], upgraded(first)["config"]["data"])
        arguments += [
            f"{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in changes
            if key not in first["point"]
        ]
        # The stored trials say `32`, but the arguments leave it to a default that has changed.
        if first["config"]["train"]["precision"] == "32" and "train.precision" not in first["point"]:
            arguments.append("train.precision=32")
        if _has_changed_default_network(first):  # overrides that name its layers apply on top of this
            layers = upgraded(first)["config"]["network"]["layers"]
            arguments.append(f"network.layers={json.dumps(layers)}")
    return {"trials": list(map(upgraded, record["trials"])), "arguments": arguments}


def _has_changed_default_network(trial: Stored) -> bool:
    """Whether a trial has the default network for a table, or one with branches, whose order is now by name."""
    *others, last = trial["config"]["network"]["layers"]
    names = [layer["name"] for layer in last.get("layers") or ()]
    is_for_table = last["type"] == "ensemble" and names[:1] == ["hidden"] and "hidden_2" in names
    has_branches = sum(str(layer["name"]).endswith("_branch") for layer in others) > 1
    return (is_for_table or has_branches) and not {"network", "network.layers"} & trial["point"].keys()


def _find_first_run(folder: Path, record: Stored, trial: Stored) -> Path:
    """The folder of the run for a trial's first seed and fold. The trial's data digest was computed on that run."""
    seeds, parts = record["settings"]["seeds"], []
    if seeds:
        parts.append(f"seed_{seeds[0] if len(seeds) > 1 else trial['config']['train']['seed']}")
    if record["settings"]["folds"]:
        parts.append("fold_0")
    return folder / f"trial_{trial['number']}" / "_".join(parts)


def _read_encoding(run: Path, encoding_of: Callable[[Path], Stored | None]) -> Stored | None:
    """The encoding in a run's best checkpoint, or `None` for a run that will start again."""
    is_kept = (run / folders.LAST).exists() or (run / folders.METRICS).exists()
    return encoding_of(run / folders.BEST) if is_kept else None


def _describe_reading(trial: Stored) -> str:
    """A trial's settings that decide the types of its columns, as text by which trials can be compared."""
    data = trial["config"]["data"]
    return json.dumps([data[key] for key in ("train", "target", "types", "format", "sequence")])


def _varies_data(trial: Stored) -> bool:
    return any(key.startswith("data") and not key.startswith("data.augment") for key in trial["point"])


def _list_changes(key: str, before: Any, after: Any) -> Iterator[tuple[str, Any]]:
    """The dotted keys whose values differ between `before` and `after`, with their new values.

    `data.types` changes as a whole, since a column's name may hold what a key cannot.
    """
    if isinstance(before, dict) and key != "data.types":
        for name, value in after.items():
            yield from _list_changes(f"{key}.{name}", before.get(name, ABSENT), value)
    elif before != after:
        yield key, after
