"""Digests of the user's own code that settings name. The files are read, and never run."""

import ast
import hashlib
import importlib.util
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from layers.errors import listing
from layers.user_code.finding import find_folder
from layers.user_code.permission import is_allowed
from layers.user_code.spec import FOLDER, TARGET, find_code
from trainer.config.plugins import list_loaded_plugins

OWN_PACKAGES = ("layers", "stackfit", "trainer")


def digest_code(settings: Mapping[str, Any]) -> dict[str, str]:
    """Hash each plug-in, each allowed module that is not an installed library, and their imports from the same folder.

    The keys are paths within that folder. Line ends are ignored, since git may change them.
    """
    files = {Path(path).name: Path(path) for path in list_loaded_plugins()}
    codes = [code for _, code in find_code(settings)]
    folders = [*(Path(code[FOLDER]) for code in codes if code.get(FOLDER)), Path()]
    for target in filter(is_allowed, (str(code[TARGET]) for code in codes)):
        if home := _find_home(target, folders):
            _gather(target.partition(".")[0], home, files)
    return {
        name: hashlib.sha256(files[name].read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for name in sorted(files)
        if files[name].is_file()
    }


def describe_changes(stored: Mapping[str, str], settings: Mapping[str, Any]) -> list[str]:
    """Return a note for the user if any code in use differs from its `stored` digest, or else an empty list."""
    now = digest_code(settings) if stored else {}
    changed = [name for name, digest in now.items() if stored.get(name, digest) != digest]
    remedy = "so the answers may differ too; restore it, or train again"
    return [f"the code in {listing(changed)} differs from that of training, {remedy}"] if changed else []


def _find_home(target: str, folders: list[Path]) -> Path | None:
    """The folder that holds a `_target_`'s top-level module, or None if that is an installed library."""
    if home := find_folder(target, folders):
        return Path(home)
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(target.partition(".")[0])) and spec.has_location and spec.origin:
            origin = Path(spec.origin)
            if not any(
                origin.is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")
            ):
                return origin.parents[1 if spec.submodule_search_locations else 0]
    return None


def _gather(module: str, home: Path, files: dict[str, Path]) -> None:
    if module in OWN_PACKAGES:
        return
    for path in [home / f"{module}.py", *(home / module).rglob("*.py")]:
        name = path.relative_to(home).as_posix()
        if name not in files and path.is_file():
            files[name] = path
            for imported in _list_imports(path):
                _gather(imported, home, files)


def _list_imports(path: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # importing it reports that
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
