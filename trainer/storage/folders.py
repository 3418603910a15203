"""The folder of a run or a sweep: made fresh, never overwritten, and held by one process at a time."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from layers.errors import InputError
from trainer.storage import atomic

CONFIG = "config.yaml"
BEST = "best.ckpt"
LAST = "last.ckpt"
HISTORY = "history.csv"
STEPS = "steps.csv"
METRICS = "metrics.json"
PROVENANCE = "provenance.json"
LOG = "train.log"
REPORT = "report.html"
SWEEP = "sweep.json"
TRIALS = "trials.csv"
OUT_OF_FOLD = "out_of_fold.csv"
SUSPECTS = "suspects.csv"
STUDY = "study.db"
FAILURE = "failure.txt"
PRUNED = "pruned.txt"
FIXED_WEIGHTS = "fixed_weights.pt"
"""The file that holds the frozen pretrained weights while a run trains, since its checkpoints then leave them out."""
OUTPUTS = "stored_outputs"
REPORT_FAILURE = "report_failure.txt"
MLFLOW_RUN = "mlflow_run.txt"
"""The file that holds MLflow's id of the run, so that resuming continues the same MLflow run."""
OWN_FILES = (
    CONFIG,
    BEST,
    LAST,
    HISTORY,
    STEPS,
    METRICS,
    PROVENANCE,
    LOG,
    REPORT,
    REPORT_FAILURE,
    MLFLOW_RUN,
    FIXED_WEIGHTS,
    SWEEP,
    TRIALS,
    OUT_OF_FOLD,
    SUSPECTS,
    STUDY,
    FAILURE,
    PRUNED,
)
REFIT = "refit"
"""The prefix of the folder in which a sweep with folds retrains its best trial on all the training rows."""
LOCK = ".lock"


def kept_epoch(number: int) -> str:
    """The name of the checkpoint that `train.keep_epochs` keeps for an epoch."""
    return f"epoch_{number}.ckpt"


def is_own_file(name: str) -> bool:
    """Whether a run or a sweep may keep a file of this name."""
    return name in (*OWN_FILES, LOCK) or bool(re.fullmatch(r"epoch_\d+\.ckpt", name))


def quoted(path: Path) -> str:
    """A path as it must be typed in a shell."""
    return shlex.quote(str(path))


def checkpoint_path(model: Path) -> Path:
    """The checkpoint that a user means by `model`: that file, or the best checkpoint of that folder."""
    path = model / BEST if model.is_dir() else model
    if not path.is_file():
        raise InputError(f"there is no checkpoint {path}", fix="name a checkpoint, or the folder of a run")
    return path


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP).is_file()


def find_sweep_around(run: Path) -> Path | None:
    """The sweep that a run's folder belongs to, if any."""
    return next(filter(is_sweep, run.resolve().parents[:2]), None)


def home_of(path: Path) -> Path:
    """The folder to which a stored file's data paths are relative: its sweep's folder, or else its own.

    All the checkpoints of a sweep use the same folder, so they can be copied within the sweep.
    """
    return find_sweep_around(path.parent) or path.parent


def shared_cache(run: Path) -> Path | None:
    """The folder in which the runs of a sweep share the outputs of frozen layers, or `None` for a run outside a
    sweep.
    """
    sweep = find_sweep_around(run)
    return None if sweep is None else sweep / OUTPUTS


def holds_run(folder: Path) -> bool:
    """Whether a run or a sweep has begun in `folder`. A copied checkpoint beside a run file does not count."""
    has_begun = any((folder / name).exists() for name in (LOCK, LOG, LAST, HISTORY, METRICS))
    return is_sweep(folder) or (has_begun and (folder / CONFIG).exists())


def require_unused(folder: Path) -> None:
    """Raise `InputError` if `folder` holds anything that a new run would write over."""
    if folder.is_file():
        raise InputError(f"{folder} is a file", fix="name a folder")
    taken = [name for name in OWN_FILES if os.path.lexists(folder / name)]
    taken += [kept.name for kept in folder.glob("epoch_*.ckpt") if is_own_file(kept.name)]
    taken += [run.name for name in ("trial", REFIT) for run in folder.glob(f"{name}_[0-9]*") if run.is_dir()]
    if taken and holds_run(folder):
        fix = f"name another folder, or continue the run in it with `stackfit resume {quoted(folder)}`"
        raise InputError(f"{folder} already holds a run ({taken[0]})", fix=fix)
    if taken:
        raise InputError(
            f"{folder} already holds {taken[0]}, which a run may write", fix="name another folder"
        )


def make_fresh_folder(name: str) -> Path:
    """Make a new folder under `runs/NAME`, named by the time. Runs that start in the same second get different ones."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    parent = Path("runs", name)
    with _reporting_unwritable(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            folder = parent / (stamp if attempt == 1 else f"{stamp}_{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    return folder


def is_in_use(folder: Path) -> bool:
    """Whether a process holds the lock of a run's or a sweep's folder."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, blocking=False):
            return False
    except OSError as error:  # another user's lock cannot be tried
        return isinstance(error, Timeout)


@contextmanager
def working_in(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Make `folder` if needed, and hold its lock within the block. The system frees the lock however the process
    ends.
    """
    lock = FileLock(folder / LOCK)
    with _reporting_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise InputError(
                f"another process is working in {folder}", fix="let it finish, or stop it"
            ) from None
    try:
        atomic.remove_leftovers(folder)
        yield
    finally:
        lock.release()


@contextmanager
def _reporting_unwritable(folder: Path) -> Iterator[None]:
    """Within the block, report an `OSError` as a folder that cannot be written."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write in {folder}: {error.strerror}", fix="choose another folder with --out"
        ) from None
