"""Writing a table of predictions together with the files that it lists, such as masks."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.storage.table_writer import write_table
from trainer.storage.written import find_foreign_entries, record_folder, record_output
from trainer.tasks.abilities import PredictionFile


class PredictionFolders:
    """Writes a table of predictions and, beside it, a folder for each target whose predictions are files."""

    def __init__(
        self, table: Path, targets: Sequence[str], inputs: Sequence[Path], *, overwrite: bool
    ) -> None:
        self.table = table
        self.overwrite = overwrite
        self.paths: dict[str, Path] = {}
        taken: set[str] = set()
        for target in targets:
            name = re.sub(r"[^\w.-]", "_", f"{table.stem}_{target}").lstrip("-")
            self.paths[target] = folder = table.with_name(_take_unused_name(name, "", taken))
            if any(Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)) for path in inputs):
                raise InputError(f"{folder} holds one of the inputs", fix="name another file to write")
            self._require_replaceable(folder)
        self._names: dict[str, set[str]] = {target: set() for target in targets}
        self._drafts: dict[str, Path] = {}

    def write(self, chunks: Iterable[pl.DataFrame], joiners: Mapping[str, str]) -> int:
        """Write the table and the folders, or on a failure leave both as they were.

        The iterator `chunks` must call `keep` for each predicted file. Returns the number of cells that were escaped so
        that a spreadsheet does not run them as formulas.
        """
        with ExitStack() as scratch, ExitStack() as undo:

            def yield_chunks_then_move_folders() -> Iterator[pl.DataFrame]:
                for target, folder in self.paths.items():
                    parent = tempfile.TemporaryDirectory(prefix=".parts", dir=folder.parent)
                    self._drafts[target] = Path(scratch.enter_context(parent), "new")
                    self._drafts[target].mkdir()
                yield from chunks
                for target, folder in self.paths.items():
                    self._put_in_place(self._drafts[target], folder, undo)

            guarded = write_table(self.table, yield_chunks_then_move_folders(), joiners=joiners)
            undo.pop_all()
        record_output(self.table)
        return guarded

    def keep(self, target: str, file: PredictionFile) -> str:
        """Write one predicted file, and give the path to list in the table, relative to the table's folder."""
        name = _take_unused_name(Path(file.name).stem, Path(file.name).suffix, self._names[target])
        (self._drafts[target] / name).write_bytes(file.content)
        return f"{self.paths[target].name}/{name}"

    def _put_in_place(self, draft: Path, folder: Path, undo: ExitStack) -> None:
        """Replace `folder` with `draft`, keeping the user's own files unless a prediction has the same name."""
        record_folder(draft)
        self._require_replaceable(folder)
        if folder.exists():
            kept = {each.name for each in find_foreign_entries(folder) if not (draft / each.name).exists()}
            shutil.copytree(
                folder,
                draft,
                symlinks=True,
                ignore=lambda parent, names: set(names) - kept if Path(parent) == folder else (),
                dirs_exist_ok=True,
            )
            undo.callback(folder.rename(draft.with_name("old")).rename, folder)
        undo.callback(draft.rename(folder).rename, draft)

    def _require_replaceable(self, folder: Path) -> None:
        if folder.is_symlink() or folder.is_file():
            problem = f"{folder} is in the way of the folder for the predicted files"
            raise InputError(problem, fix="name another file to write, or move that away first")
        if not self.overwrite and folder.exists() and (foreign := find_foreign_entries(folder)):
            problem = f"{folder} holds {foreign[0].name}, which is not an unchanged output of stackfit"
            raise InputError(problem, fix="name another file to write, or add --overwrite")


def _take_unused_name(stem: str, suffix: str, taken: set[str]) -> str:
    """Choose a file name that differs from all in `taken`, even on a disk that ignores case, and add it to them."""
    name, number = f"{stem}{suffix}", len(taken) + 1
    while name.casefold() in taken:
        name, number = f"{stem}_{number}{suffix}", number + 1
    taken.add(name.casefold())
    return name
