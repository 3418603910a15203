"""Importing stackfit's packages `layers` and `trainer`, whose names users often give to their own files."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGES = ("layers", "trainer")
HOME = Path(__file__).resolve().parents[1]


def import_packages(*, owns_process: bool = False) -> None:
    """Import `layers` and `trainer` from beside this package, whatever comes first on the path.

    If the user's program could import a module of its own by either name, raise `ImportError` rather than
    displace that module. The running script and a folder without Python files do not count. With
    `owns_process`, as in the `stackfit` command, only a module that is already loaded counts.
    """
    script = getattr(sys.modules["__main__"], "__file__", None)
    for name in PACKAGES:
        found = _find_module_file(name)
        if found is None or (name not in sys.modules and (owns_process or _is_same(found, script))):
            _import_own(name)
        elif not _is_same(found, HOME / name / "__init__.py"):
            hider = found.parent if found.name == "__init__.py" else found
            raise ImportError(
                f"{hider} hides stackfit's own package `{name}`\n"
                f"  fix: rename it, such as to my_{hider.name}, or move it into a package of yours",
                name=name,
                path=str(hider),
            )


def _find_module_file(name: str) -> Path | None:
    """Find the file or folder that `import NAME` gives or would give, or `None` if there is no such code."""
    loaded = sys.modules.get(name)
    spec = loaded.__spec__ if loaded else importlib.util.find_spec(name)
    if spec is None:
        return None
    if spec.origin:
        return Path(spec.origin)
    folders = map(Path, spec.submodule_search_locations or ())
    return next((folder for folder in folders if any(folder.glob("*.py"))), None)


def _is_same(path: Path, other: str | Path | None) -> bool:
    return other is not None and path.resolve() == Path(other).resolve()


def _import_own(name: str) -> None:
    spec = PathFinder.find_spec(name, [str(HOME)])
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
