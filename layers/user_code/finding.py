"""From a dotted name to the class or function, which may be in a file beside the run file."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from layers.errors import InputError, suggestion
from layers.user_code.failures import format_own_traceback
from layers.user_code.permission import require_allowed, require_own

_added: list[str] = []
"""The users' folders that were put on `sys.path`. They go last, where they cannot hide an installed package."""


def find_folder(target: str, folders: Iterable[Path]) -> str | None:
    """The first of `folders` that holds the module of the dotted name `target`. Nothing is imported."""
    top = target.partition(".")[0]
    for folder in folders:
        if (folder / f"{top}.py").is_file() or next((folder / top).glob("*.py"), None):
            return str(folder.resolve())
    return None


def locate(target: str, folder: str | None) -> Any:
    """Import the class or function that the dotted name `target` names, if it is allowed.

    A module that is not installed is looked for in `folder`, and then in the working folder.
    """
    require_allowed([target])
    top = target.partition(".")[0]
    if home := find_folder(target, [*([Path(folder)] if folder else []), Path()]):
        _make_importable(top, home)
    try:
        found = _resolve(target)
    except InputError:
        if home and home not in _added:
            fix = f"rename `{top}` in {home}"
            raise InputError(f"`{target}` is hidden by an installed module of that name", fix=fix) from None
        raise
    require_own(target, found)
    if not callable(found):
        raise InputError(f"`{target}` is not a class or a function", fix="name one, as in `my_file.MyClass`")
    return found


def _make_importable(top: str, folder: str) -> None:
    """Make `import top` find the module in `folder`, unless an installed one has that name.

    One process may train several run files whose folders each hold such a module, so an earlier one is unloaded.
    """
    importlib.invalidate_caches()
    loaded = top in sys.modules
    spec = getattr(sys.modules[top], "__spec__", None) if loaded else importlib.util.find_spec(top)
    places = [*(spec.submodule_search_locations or []), spec.origin] if spec else []
    homes = {str(Path(place).parent) for place in places if place}
    if folder in homes or ((loaded or spec) and homes.isdisjoint(_added)):
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == top]:
        del sys.modules[name]
    sys.path[:] = [*(entry for entry in sys.path if entry not in _added), folder, *_added]
    _added[:] = dict.fromkeys([folder, *_added])


def _resolve(target: str) -> Any:
    """Import a dotted name part by part, so that a missing name is told apart from a module that fails as it loads."""
    parts, found = target.split("."), None
    for count, part in enumerate(parts, 1):
        dotted = ".".join(parts[:count])
        if count > 1 and hasattr(found, part):
            found = getattr(found, part)
            continue
        try:
            found = importlib.import_module(dotted)
        except Exception as error:
            if not isinstance(error, ModuleNotFoundError) or error.name != dotted:
                problem = f"`{dotted}` failed to load:\n{format_own_traceback(error)}"
                raise InputError(problem, fix="correct that file") from None
            if count == 1:
                fix = f"install it, or put {part}.py beside the run file"
                raise InputError(f"there is no module `{part}`", fix=fix) from None
            fix = suggestion(part, _list_candidates(found, is_last=count == len(parts)))
            raise InputError(f"`{dotted.rpartition('.')[0]}` has no `{part}`", fix=fix) from None
    return found


def _list_candidates(module: Any, is_last: bool) -> list[str]:
    """The names to suggest for a misspelt part of a dotted name: callables for the last part, and else submodules."""
    if is_last:
        names = [name for name, value in vars(module).items() if callable(value)]
    else:
        names = [each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []))]
    return [name for name in names if not name.startswith("_")]
