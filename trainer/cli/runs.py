"""`stackfit runs`: list runs and sweeps. Only text files are read, so no torch loads and no stored code runs."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.options import as_written
from trainer.config import yaml_text
from trainer.config.sources import list_source_names
from trainer.figures.blocks import TextTable
from trainer.figures.formatting import format_number, shorten
from trainer.storage import folders
from trainer.storage.history import read_metrics
from trainer.streams import print_json
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import read_ranking
from trainer.terminal.console import Console

SETTINGS_SHOWN = 4


@dataclass
class ListedRun:
    path: str
    kind: str
    modified: str
    state: str = "damaged"
    data: str = ""
    metric: str | None = None
    score: float | None = None
    """The validation score of the run, or of a sweep's best trial, by `metric`."""
    settings: dict[str, Any] = field(default_factory=dict)


def runs(arguments: Namespace) -> None:
    if not arguments.folder.is_dir() and arguments.folder != Path("runs"):
        raise InputError(f"there is no folder {arguments.folder}", fix="name the folder that holds your runs")
    listed = sorted(
        map(_read_listing, _find_run_folders(arguments.folder)), key=lambda run: run.modified, reverse=True
    )
    _keep_differing_settings([run for run in listed if run.kind == "run"])
    if arguments.json:
        print_json(list(map(asdict, listed)))
    elif listed:
        header = ("run", "modified", "state", "data", "validation score", "settings that differ")
        rows = [_format_row(run) for run in listed]
        Console().show_table(TextTable("Runs", "", header, rows, text_columns=len(header)))
    else:
        Console().say(f"There is no run in {arguments.folder}.")


def _find_run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, _ in os.walk(root):
        if folders.holds_run(Path(folder)):
            inner.clear()
            yield Path(folder)


def _read_listing(folder: Path) -> ListedRun:
    is_sweep = folders.is_sweep(folder)
    own = [folder / name for name in folders.OWN_FILES if (folder / name).exists()]
    latest = max(path.stat().st_mtime for path in own)
    modified = datetime.fromtimestamp(latest).isoformat(" ", "microseconds")
    run = ListedRun(str(folder), "sweep" if is_sweep else "run", modified)
    with suppress(InputError, OSError, LookupError, TypeError):  # it stays listed, as damaged
        has_finished = (_read_sweep if is_sweep else _read_run)(folder, run)
        has_failed = (folder / folders.FAILURE).exists()
        run.state = "finished" if has_finished else "failed" if has_failed else "stopped"
    if run.state == "stopped" and folders.is_in_use(folder):
        run.state = "running"
    return run


def _read_run(folder: Path, run: ListedRun) -> bool:
    """Fill in the data, settings and score of `run` from a run's folder. Give whether that run has finished."""
    config = yaml_text.load_file(folder / folders.CONFIG).values
    run.data, run.settings = ", ".join(list_source_names(config["data"]["train"])), dict(_flatten(config))
    if not (folder / folders.METRICS).exists():
        return False
    if scores := next(iter(read_metrics(folder).validation.values()), None):
        run.metric = next((name for name in scores if name != "loss"), "loss")
        run.score = scores.get(run.metric)
    return True


def _read_sweep(folder: Path, run: ListedRun) -> bool:
    """Fill in the data and the best trial of `run` from a sweep's folder. Give whether that sweep has finished."""
    record = SweepRecord.read(folder)
    results = read_ranking(folder, record)
    if config := next((trial.config for trial in record.trials if trial.config), None):
        run.data = ", ".join(list_source_names(config["data"]["train"]))
    if results and results[0].is_ranked:
        run.metric = record.objective
        run.score = results[0].objective
        run.settings = dict(results[0].trial.point)
    return (folder / folders.BEST).exists() and all(each.has_ended for each in results)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting under the dotted key of its override. A list of layers also yields their names."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif key == "layers" and value:
            yield f"{prefix}{key}", [layer["name"] for layer in value]
            yield from _flatten({layer["name"]: layer for layer in value}, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _keep_differing_settings(listed: Sequence[ListedRun]) -> None:
    """Drop from each run the settings on which all the runs on the same data agree."""
    for data in {run.data for run in listed}:
        alike = [run for run in listed if run.data == data]
        values: dict[str, set[str]] = {}
        for key, value in (item for run in alike for item in run.settings.items()):
            values.setdefault(key, set()).add(repr(value))
        for run in alike:
            run.settings = {key: value for key, value in run.settings.items() if len(values[key]) > 1}


def _format_row(run: ListedRun) -> tuple[str, ...]:
    settings = [f"{key}={shorten(as_written(value), 24)}" for key, value in run.settings.items()]
    more = [f"and {len(settings) - SETTINGS_SHOWN} more"] if len(settings) > SETTINGS_SHOWN else []
    score = "" if run.score is None else f"{run.metric} {format_number(run.score)}"
    state = f"{run.state} sweep" if run.kind == "sweep" else run.state
    return (
        run.path,
        run.modified[:16],
        state,
        "/".join(Path(run.data).parts[-2:]),
        score,
        " ".join([*settings[:SETTINGS_SHOWN], *more]),
    )
