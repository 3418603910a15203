"""Predictions that are files, such as masks: a folder for each target, beside the table that lists them."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from layers.errors import InputError
from trainer.errors import RunError
from trainer.tasks.base import PredictionFile

MANIFEST = ".stackfit-predictions.json"
"""The checksum of each file that was written. Only a folder that holds nothing else is ever replaced."""


class PredictionFolders:
    def __init__(self, table: Path, targets: Sequence[str]) -> None:
        self.paths: dict[str, Path] = {}
        taken: set[str] = set()
        for target in targets:
            name = re.sub(r"[^\w.-]", "_", f"{table.stem}_{target}").lstrip("-")
            self.paths[target] = table.with_name(_unused(name, "", taken))
            _require_own(self.paths[target])
        self._names: dict[str, set[str]] = {target: set() for target in targets}
        self._checksums: dict[str, dict[str, str]] = {target: {} for target in targets}
        self._drafts: dict[str, Path] = {}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The files take the place of earlier ones only when all has gone well."""
        try:
            for target, folder in self.paths.items():
                folder.parent.mkdir(parents=True, exist_ok=True)
                self._drafts[target] = Path(tempfile.mkdtemp(prefix=".parts", dir=folder.parent), "new")
                self._drafts[target].mkdir()
            yield
            for target, folder in self.paths.items():
                draft = self._drafts[target]
                (draft / MANIFEST).write_text(json.dumps(self._checksums[target]))
                _require_own(folder)
                if folder.exists():
                    folder.rename(draft.with_name("old"))
                draft.rename(folder)
        except OSError as error:
            fix = "free some space or choose a writable folder"
            raise RunError(f"cannot write the predictions: {error}", fix) from None
        finally:
            for draft in self._drafts.values():
                shutil.rmtree(draft.parent, ignore_errors=True)

    def keep(self, target: str, file: PredictionFile) -> str:
        """Write one file, and give its path from the table's folder."""
        name = _unused(Path(file.name).stem, Path(file.name).suffix, self._names[target])
        (self._drafts[target] / name).write_bytes(file.content)
        self._checksums[target][name] = _checksum(file.content)
        return f"{self.paths[target].name}/{name}"


def _unused(stem: str, suffix: str, taken: set[str]) -> str:
    """A name that is not yet in `taken`, even on a disk that ignores case. It is added there."""
    name, number = f"{stem}{suffix}", len(taken) + 1
    while name.casefold() in taken:
        name, number = f"{stem}_{number}{suffix}", number + 1
    taken.add(name.casefold())
    return name


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _require_own(folder: Path) -> None:
    fix = "give --out another name, or move that away first"
    if folder.is_symlink() or folder.is_file():
        raise InputError(f"{folder} is in the way of the folder for the predicted files", fix=fix)
    try:
        written = dict(json.loads((folder / MANIFEST).read_text()))
    except (OSError, TypeError, ValueError):
        written = {}
    for path in sorted(folder.glob("*")):
        is_own = (
            path.name in written and path.is_file() and written[path.name] == _checksum(path.read_bytes())
        )
        if not is_own and path.name != MANIFEST:
            raise InputError(f"{folder} holds {path.name}, which is not an unchanged prediction", fix=fix)
