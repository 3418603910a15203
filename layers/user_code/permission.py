"""Controls which user code may run. By default none may.

A run file allows the code that it names, and `--allow` allows a whole module. Stored files grant no permission, so a
checkpoint's code runs only in a command that allows it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from layers.errors import InputError, listing

_grants: ContextVar[tuple[set[str], ...]] = ContextVar("grants", default=())
"""The allowed names, as one set for each `allowing` block that is open in this thread."""


@contextmanager
def allowing(modules: Iterable[str] | str = ()) -> Iterator[None]:
    """Within the block and in this thread, let stored runs use the code of these modules.

    Whatever `allow` adds inside the block ends with it too.
    """
    token = _grants.set((*_grants.get(), {modules} if isinstance(modules, str) else set(modules)))
    try:
        yield
    finally:
        _grants.reset(token)


def allow(names: Iterable[str]) -> None:
    """Allow these modules or dotted names until the innermost `allowing` block ends.

    Outside any block this does nothing, so that no permission lasts as long as the process.
    """
    if grants := _grants.get():
        grants[-1].update(names)


def list_allowed() -> list[str]:
    """The modules and dotted names that are allowed now. Pass them to `allowing` in a child process, or later on."""
    return sorted(set().union(*_grants.get()))


def is_allowed(dotted: str) -> bool:
    return any(f"{dotted}.".startswith(f"{name}.") for name in list_allowed())


def require_allowed(targets: Iterable[str]) -> None:
    """Raise `InputError`, with the `--allow` flags that are missing, unless all these dotted names are allowed."""
    if refused := [target for target in dict.fromkeys(targets) if not is_allowed(target)]:
        modules = list(dict.fromkeys(target.rpartition(".")[0] for target in refused))
        flags = " ".join(f"--allow {module}" for module in modules)
        raise InputError(
            f"the stored run needs the code {listing(refused)}, and never runs code unasked",
            fix=f"if you trust the run and that code, add {flags} (in Python, allow={modules})",
        )


def require_own(target: str, found: object) -> None:
    """Raise `InputError` if `found` is reached through an allowed module but not defined in one, as `mine.os.system`
    is.
    """
    if target in list_allowed():
        return
    home = getattr(found, "__module__", None)
    if (
        not isinstance(home, str)
        or not is_allowed(home)
        or any(p.startswith("__") for p in target.split("."))
    ):
        raise InputError(
            f"`{target}` is not defined in an allowed module, but in `{home}`",
            fix=f"if you trust the run, add --allow {target}",
        )
