"""Where stackfit may write: to a new file or over its own earlier output, but never over data or a run's files."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from layers.errors import InputError
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource, list_source_names
from trainer.readers.sources import list_paths
from trainer.readers.tables.files.parts import is_pattern, is_table_folder
from trainer.storage import folders
from trainer.storage.written import is_unchanged_output


def require_unclaimed(out: Path, inputs: Sequence[Path]) -> None:
    """Reject an output path that is a folder, one of the inputs, or a file that a run may write.

    Links are followed, and a run's file is protected even before it exists.
    """
    if out.is_dir():
        raise InputError(f"{out} is a folder", fix="name a file to write")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs", fix="name another file to write")
    require_outside_tables(out, inputs)
    for path in (out, Path(os.path.realpath(out))):
        if folders.is_own_file(path.name.lower()) and folders.holds_run(path.parent):
            problem = f"{out} is the {path.name} of the run in {path.parent.absolute()}"
            raise InputError(problem, fix="name another file to write")


def require_outside_tables(out: Path, inputs: Iterable[Path]) -> None:
    """Reject an output path inside the folder of a table's parts, or matching their pattern.

    The new file would be read as a part of that table from then on.
    """
    real = Path(os.path.realpath(out))
    for path in inputs:
        table = os.path.realpath(path)
        if (real.is_relative_to(table) and is_table_folder(path)) or (is_pattern(path) and real.match(table)):
            raise InputError(
                f"{out} would become a part of the table {path}", fix="write it in another folder"
            )


def require_replaceable(out: Path, *, overwrite: bool) -> None:
    """Reject an existing file, unless it is empty, is an unchanged output of stackfit, or `overwrite` is set."""
    if not out.exists():
        return
    if not out.is_file():
        raise InputError(f"{out} is not a plain file", fix="name another file to write")
    if not (overwrite or out.stat().st_size == 0 or is_unchanged_output(out)):
        problem = f"{out} exists, and is not an unchanged output of stackfit"
        raise InputError(problem, fix="name another file to write, or add --overwrite")


def list_data_files(configs: Iterable[RunConfig], given: AnySource | None = None) -> list[Path]:
    """List the files, folders and patterns of the data that `configs` name, and of the source `given`."""
    sources = [source for config in configs for source in config.data.sources().values()]
    if given is not None:
        sources.append(given)
    patterns = [
        Path(name) for source in sources for name in list_source_names(source) if is_pattern(Path(name))
    ]
    return [*patterns, *(path for source in sources for path in list_paths(source))]
