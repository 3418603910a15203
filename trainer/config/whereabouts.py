"""Finding the files that stored settings name, after their project folder has moved or been copied."""

import os
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from layers.options import Options
from layers.user_code.spec import FOLDER, names_code
from trainer.config.sources import list_source_names

WILDCARDS = frozenset("*?[")


class Whereabouts(Options):
    """The folder in which a run's settings were stored, and the size of each file that they name by absolute path."""

    home: str
    """The folder of the run or the sweep."""
    sizes: dict[str, int | None]
    """By path, the size of a file in bytes, or None for a folder or a pattern."""

    @classmethod
    def of(cls, paths: Iterable[str], home: Path) -> Self:
        present = [Path(path) for path in paths if os.path.isabs(path) and _is_there(Path(path))]  # noqa: PTH117
        return cls(home=str(home.resolve()), sizes={str(path): _measure_size(path) for path in present})

    def relocate(self, stored: Any, home: Path) -> Any:
        """Update the paths in `stored` settings, given that their folder is now `home`."""
        moves = self._find_moves(home.resolve())
        return _replace_paths(stored, moves) if moves else stored

    def _find_moves(self, home: Path) -> dict[str, str]:
        """Map each stored path to its new location, given that the run's folder has moved to `home`.

        A path that still exists is kept, unless the project was copied: every file is then also found at the same place
        relative to `home`, with the same size.
        """
        if home == Path(self.home):
            return {}
        anchor = Path(self.home).anchor  # no relative path leads to another drive
        places = {
            path: Path(os.path.normpath(home / os.path.relpath(path, self.home)))
            for path in self.sizes
            if Path(path).anchor == anchor and anchor
        }
        matches = [
            _measure_size(place) == self.sizes[path] for path, place in places.items() if self.sizes[path]
        ]
        is_copy = bool(matches) and all(matches)
        return {
            path: str(place)
            for path, place in places.items()
            if _is_there(place) and (is_copy or not _is_there(Path(path)))
        }


def list_stored_paths(settings: dict[str, Any]) -> Iterator[str]:
    """Yield the paths that a run's plain settings name: data, checkpoint, plug-ins, own code and local models."""
    for source in (settings["data"][split] for split in ("train", "validation", "test")):
        if isinstance(source, str | list | dict) and not names_code(source):
            yield from list_source_names(source)
    yield from filter(None, [settings["train"]["init_from"], *settings["plugins"]])
    yield from _list_folders(settings)


def _list_folders(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[key] for key in (FOLDER, "model") if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _list_folders(inner)


def _replace_paths(value: Any, moves: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replace_paths(inner, moves) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replace_paths(inner, moves) for inner in value]
    return moves.get(value, value) if isinstance(value, str) else value


def _is_there(path: Path) -> bool:
    """Whether a path exists, or is a pattern that matches something."""
    if os.path.exists(path):  # noqa: PTH110 (`Path` raises for a folder that may not be read)
        return True
    fixed = Path(*takewhile(WILDCARDS.isdisjoint, path.parts))
    return fixed != path and any(fixed.glob(str(path.relative_to(fixed))))


def _measure_size(path: Path) -> int | None:
    return path.stat().st_size if os.path.isfile(path) else None  # noqa: PTH113
