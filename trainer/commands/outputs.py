"""Where a command may write: to a new file, or over its own earlier output, and nowhere else."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from layers.errors import InputError
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource
from trainer.data.sources import paths_of
from trainer.storage import folders

OPENING_BYTES = 1 << 16


def require_unclaimed(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that, through whatever links, is an input or belongs to a run, even before it exists."""
    if out.is_dir():
        raise InputError(f"{out} is a folder", fix="name a file to write")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs", fix="name another file to write")
    for path in (out, Path(os.path.realpath(out))):
        if path.name.lower() in (*folders.OWN_FILES, folders.LOCK) and folders.holds_run(path.parent):
            problem = f"{out} is the {path.name} of the run in {path.parent.absolute()}"
            raise InputError(problem, fix="name another file to write")


def require_replaceable(out: Path, kind: str, is_own: Callable[[Path], bool]) -> None:
    """Refuse a file that exists, unless it is empty or `is_own` finds that it holds `kind`, such as "a report"."""
    if out.exists() and not (out.is_file() and (out.stat().st_size == 0 or is_own(out))):
        fix = "name another file to write, or delete this one first"
        raise InputError(f"{out} already holds something other than {kind}", fix=fix)


def data_files(configs: Iterable[RunConfig], given: AnySource | None = None) -> list[Path]:
    """What the models were trained and tested on, and the data that the command was given."""
    sources = [source for config in configs for source in config.data.sources().values()]
    return [path for source in [*sources, given] if source for path in paths_of(source)]


def opens_with(path: Path, *marks: str) -> bool:
    """Whether each of `marks` stands near the start of the file."""
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
    return all(mark.encode() in opening for mark in marks)
