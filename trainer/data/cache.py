"""The folder in which large tables are kept between runs. An entry is whole or absent, and only its owner reads it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from layers.errors import InputError
from trainer.errors import RunError

FOLDER_VARIABLE, LIMIT_VARIABLE = "STACKFIT_CACHE", "STACKFIT_CACHE_GB"
USUAL_LIMIT_GB = 100
LAYOUT = 1
"""Part of every key. Raise it when the same data and settings come to give other files."""
SIZES = "sizes.json"
UNFINISHED = ".part"
ELSEWHERE = f"or set {FOLDER_VARIABLE} to a folder of your own on a disk with room"


class NewEntry:
    """An entry that is being written. It takes the room of the entries that were used longest ago."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._limit = _read_limit()
        others = (each for each in folder.parent.iterdir() if each.is_dir() and each != folder)
        self._others = {each: measure(each) for each in sorted(others, key=_get_last_use)}

    def append(self, name: str, content: bytes | memoryview) -> None:
        self._make_room(measure(self.folder) + memoryview(content).nbytes)
        with open(self.folder / name, "ab", opener=_open_privately) as file:
            file.write(content)

    def _make_room(self, needed: int) -> None:
        if needed > self._limit:
            problem = f"this table needs more than the cache's limit of {self._limit / 1e9:g} GB"
            raise RunError(problem, f"raise {LIMIT_VARIABLE}, or read less with `data.where` or `data.limit`")
        for other in list(self._others):
            if needed + sum(self._others.values()) > self._limit:
                # A run that has mapped its files keeps them until it ends.
                with suppress(Timeout), _make_lock(other, timeout=0):
                    shutil.rmtree(other, ignore_errors=True)
                    del self._others[other]

    def finish(self, folder: Path) -> None:
        self.append(SIZES, json.dumps(_list_sizes(self.folder)).encode())
        for path in self.folder.iterdir():
            with path.open("ab") as file:
                os.fsync(file.fileno())
        self.folder.rename(folder)


@contextmanager
def open_entry(key: object, write: Callable[[NewEntry], None]) -> Iterator[Path]:
    """Yield the folder of the entry for `key`, which is JSON data. If there is none, `write` fills it first.

    Processes that ask at once wait for the one that writes. Within the block, nothing removes the entry.
    """
    root = find_root()
    folder = root / hashlib.sha256(json.dumps([LAYOUT, key], sort_keys=True).encode()).hexdigest()[:32]
    try:
        root.mkdir(parents=True, exist_ok=True)
        root.chmod(0o700)
        with _make_lock(folder):
            if not _is_whole(folder):
                _write_entry(folder, write)
            os.utime(folder)
            yield folder
    except OSError as error:
        problem = f"cannot keep this large table in {root}: {error.strerror or error}"
        raise RunError(problem, f"free some space, {ELSEWHERE}") from None


def find_root() -> Path:
    from platformdirs import user_cache_path  # small tables need no cache

    return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("stackfit")).expanduser() / "tables"


def measure(folder: Path) -> int:
    """Count the bytes of an entry."""
    return sum(_list_sizes(folder).values())


def _write_entry(folder: Path, write: Callable[[NewEntry], None]) -> None:
    part = folder.with_suffix(UNFINISHED)
    for leftover in (folder, part):
        shutil.rmtree(leftover, ignore_errors=True)
    part.mkdir(0o700)
    try:
        entry = NewEntry(part)
        write(entry)
        entry.finish(folder)
    finally:
        shutil.rmtree(part, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    """Whether an entry has all its files, since programs that clean caches remove some and leave others."""
    with suppress(OSError, ValueError):
        return bool(json.loads((folder / SIZES).read_bytes()) == _list_sizes(folder))
    return False


def _list_sizes(folder: Path) -> dict[str, int]:
    with suppress(FileNotFoundError):  # another process may be removing it
        return {path.name: path.stat().st_size for path in folder.iterdir() if path.name != SIZES}
    return {}


def _get_last_use(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime
    return 0


def _make_lock(folder: Path, timeout: float = -1) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), timeout, mode=0o600)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _read_limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(USUAL_LIMIT_GB)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9
    raise InputError(
        f"`{text}` is no size", fix="give a number of gigabytes, such as 20", place=LIMIT_VARIABLE
    )
