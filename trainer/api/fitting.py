"""Training one run from Python, by the same steps as `stackfit train` but also on frames in memory."""

import json
import logging
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from layers.errors import InputError, Mistake
from trainer.config.composition import Composer, Composition, adapt_for_inference
from trainer.config.groups import RunFile
from trainer.config.overrides import Override, parse_overrides
from trainer.config.own_files import to_yaml_values
from trainer.config.run import SweepConfig
from trainer.config.sources import MEMORY_PREFIX
from trainer.data.column_types import File
from trainer.data.table import Table, as_line_numbers
from trainer.dataset.summary import OUT_OF_FOLD
from trainer.errors import Interrupted, blame_own_code, explain_memory_failures
from trainer.job import Job
from trainer.job.preparation import prepare
from trainer.readers.in_memory import as_source, hold_frames, is_pandas
from trainer.readers.python_values import Records
from trainer.readers.tables.names import is_identifier_name
from trainer.scores.metrics import Scores
from trainer.storage import atomic, folders
from trainer.storage.outputs import list_data_files, require_outside_tables
from trainer.storage.provenance import Origin, find_origin
from trainer.sweeps.planning import Planner
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import TrialResult, read_ranking
from trainer.sweeps.starting import start_sweep
from trainer.terminal.console import Console
from trainer.training.launch import start
from trainer.training.ranks import Ranks

if TYPE_CHECKING:
    from trainer.inference.model import Model

log = logging.getLogger("stackfit")

Overrides = Sequence[str] | Mapping[str, Any]
Frames = Mapping[str, pl.DataFrame]
"""Frames in memory, keyed by the names that stand for them in settings such as `data.train`."""


def fit(
    splits: Mapping[str, Any],
    settings: Mapping[str, Any],
    config: object,
    overrides: Overrides,
    out: Path | None = None,
    *,
    types: Mapping[str, str] | None = None,
    folds: int | None = None,
    verbose: bool = False,
) -> "Model":
    """Train one run on the data in `splits`, and give the model of its best epoch. With `folds`, run a sweep.

    `settings` have dotted keys, and take precedence over `overrides` and `config`. `types` gives the types of columns
    that no setting covers. The caller must hold the lock `TORCH_STATE`, and be inside a `with allowing(...)` block,
    which says what user code may be imported.
    """
    frames, given = {}, dict(settings)
    for split, data in splits.items():
        source = data if split == "validation" and isinstance(data, int | float) else as_source(data)
        if isinstance(source, Records):
            fix = "name a `Dataset` that gives them, as `data.train: {_target_: ...}`"
            raise InputError("records with arrays or images cannot be trained on directly", fix=fix)
        if isinstance(source, pl.DataFrame):
            frames[MEMORY_PREFIX + split] = source
        given[f"data.{split}"] = MEMORY_PREFIX + split if isinstance(source, pl.DataFrame) else source
    texts = [*spell_overrides(overrides), *spell_overrides({} if folds is None else {"sweep.folds": folds})]
    composition = _compose_run(config, texts, given)
    if composition.config.sweep != SweepConfig() and folds is None:
        log.warning("this is a single run; `folds=` and `stackfit train -m` carry out the `sweep` section")
    composition = _add_types(composition, {**find_coded_categories(splits.get("train")), **(types or {})})
    out = out or (Path(composition.hydra.run_dir) if composition.hydra.run_dir else None)
    with _translate_failures(), composition.places.locate_mistakes():
        ranks = Ranks.detect(composition.config.train)
        if out is not None and ranks.leads:
            folders.require_unused(out)
            require_outside_tables(out, list_data_files([composition.config]))
        with hold_frames(frames):
            job = prepare(composition)
        if not verbose:
            for column, reason in job.columns_left_out().items():
                log.warning(
                    "`%s` is left out: %s; to keep it, give its type under `data.types`", column, reason
                )
            for note in job.notes():
                log.warning(note)
        console = Console(quiet=not verbose)
        origin = find_origin(sys.orig_argv, composition.folder)
        with TemporaryDirectory(prefix="stackfit-") if out is None else nullcontext(out) as name:
            folder, is_shared = Path(name), bool(out or folds or ranks.world_size > 1)
            with _store_frames(job, frames if is_shared else {}, folder) as stored:
                if folds is None:
                    shortfalls, scores = start(stored, folder, console, ranks, origin if out else None), {}
                else:
                    data = stored.config.data.to_dict()
                    fixed = given | {f"data.{key}": data[key] for key in (*splits, "types")}
                    planner = Planner(as_run_file(config), [*texts, *spell_overrides(fixed)])
                    winner = _cross_validate(planner, folder, console, origin)
                    shortfalls, scores = winner.shortfalls, {OUT_OF_FOLD: winner.mean_scores}
            model = _load_best_model(stored if out else job, folder, {} if out else frames, scores)
    for sentence in shortfalls:
        log.warning(sentence)
    return model


def _cross_validate(planner: Planner, folder: Path, console: Console, origin: Origin) -> TrialResult:
    """Run a sweep in `folder`, and give the result of its best trial."""
    start_sweep(planner, folder, console, origin)
    return read_ranking(folder, SweepRecord.read(folder))[0]


def as_run_file(config: object) -> RunFile:
    """Check the `config` argument of the Python API, which may be a path, a mapping of sections or `None`."""
    if isinstance(config, str | PathLike):
        return Path(config)
    if config is None or isinstance(config, Mapping):
        return config
    fix = "give the path of a run file, or a mapping of its sections"
    raise InputError(f"`config` cannot be a {type(config).__name__}", fix=fix)


def spell_overrides(overrides: Overrides) -> list[str]:
    """Check the `overrides` argument of the Python API, and give it as `key=value` texts."""
    if isinstance(overrides, Mapping):
        values = {str(key): to_yaml_values(value, (str(key),)) for key, value in overrides.items()}
        return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    if isinstance(overrides, str) or not all(isinstance(text, str) for text in overrides):
        fix = 'write it as {"train.epochs": 5} or ["train.epochs=5"]'
        raise InputError("`overrides` is neither a mapping nor a list of texts", fix=fix)
    return list(overrides)


def _compose_run(config: object, texts: Sequence[str], given: Mapping[str, Any]) -> Composition:
    """Compose the config of a single run from a run file, the overrides in `texts`, and the `given` settings."""
    overrides, mistakes = parse_overrides(texts)
    overrides += [Override(key, value, f"{key}={value}") for key, value in given.items()]
    composition = Composer(as_run_file(config)).compose(overrides, mistakes)
    if composition.hydra.mode == "MULTIRUN":
        raise InputError("`hydra.mode` asks for a sweep", fix="use `stackfit train -m`, or `hydra.mode=RUN`")
    return composition


def find_coded_categories(frame: Any) -> dict[str, str]:
    """Give the type `category` to each pandas categorical of numbers, which would else be read as a quantity.

    Columns named like identifiers are skipped, so that they can still be used to group rows.
    """
    if not is_pandas(frame):
        return {}
    return {
        str(name): "category"
        for name, dtype in frame.dtypes.items()
        if dtype.name == "category"
        and dtype.categories.dtype.kind in "iuf"
        and not is_identifier_name(str(name))
    }


def _add_types(composition: Composition, types: Mapping[str, str]) -> Composition:
    """Add `types` to a composition's `data.types`, keeping those that the user has set."""
    config = composition.config
    data = config.data.clone(types={**types, **config.data.types})
    return replace(composition, config=config.model_copy(update={"data": data}))


@contextmanager
def _translate_failures() -> Iterator[None]:
    """Turn a run's failures into what a Python caller expects, such as `KeyboardInterrupt` for Ctrl-C."""
    try:
        with blame_own_code(), explain_memory_failures():
            yield
    except InputError as error:
        raise InputError.of(map(_name_frame, error.mistakes)) from None
    except Interrupted as stop:
        if stop.signal_number == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(128 + stop.signal_number) from None


def _name_frame(mistake: Mistake) -> Mistake:
    """Prefix an error's location with `validation` or `test`, if the error is in that split's data frame."""
    if mistake.key[:2] in (("data", "validation"), ("data", "test")) and mistake.place.startswith("frame"):
        return replace(mistake, place=f"{mistake.key[1]} {mistake.place}")
    return mistake


@contextmanager
def _store_frames(job: Job, frames: Frames, folder: Path) -> Iterator[Job]:
    """Write the frames as Parquet files in `folder`, and yield the job with its data set to those files.

    An `InputError` removes the files again, so that the corrected run can use the same folder.
    """
    paths = {name: folder.resolve() / f"{name.removeprefix(MEMORY_PREFIX)}.parquet" for name in frames}
    for path in paths.values():
        if path.exists():
            raise InputError(
                f"{folder} already holds {path.name}, which the run would write", fix="name another folder"
            )
    files = [name for name, kind in job.dataset.encoding.types.items() if isinstance(kind, File)]
    for name, frame in frames.items():
        rows = Table(frame, name, as_line_numbers(range(len(frame))))
        named = [frame[each] for each in files if each in frame and frame[each].dtype != pl.Binary]
        anchored = [rows.resolve_paths(column.cast(pl.String)) for column in named]
        with atomic.replacing(paths[name]) as file:
            frame.with_columns(anchored).write_parquet(file)
    data = job.config.data.clone(**{path.stem: str(path) for path in paths.values()})
    try:
        yield replace(job, config=job.config.model_copy(update={"data": data}))
    except InputError:
        for path in paths.values():
            path.unlink()
        raise


def _load_best_model(job: Job, folder: Path, frames: Frames, scores: Mapping[str, Scores]) -> "Model":
    """Open the best model in `folder`, set to read the job's data. `scores` are added to those that it has stored."""
    from trainer.inference.model import Model
    from trainer.storage.checkpoint import Checkpoint

    checkpoint, sources = Checkpoint.read(folders.checkpoint_path(folder)), job.config.data.sources()
    data = checkpoint.config.data.model_copy(update=sources)
    checkpoint = replace(
        checkpoint, config=checkpoint.config.model_copy(update={"data": data, "plugins": job.config.plugins})
    )
    if (summary := checkpoint.summary) is not None:
        checkpoint = replace(
            checkpoint, summary=summary.model_copy(update={"scores": {**scores, **summary.scores}})
        )
    config = adapt_for_inference(checkpoint.config, [f"train.accelerator={job.config.train.accelerator}"])
    return Model(checkpoint, config, frames)
