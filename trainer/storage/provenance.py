"""`provenance.json`: what it takes to repeat a run, besides its settings."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from trainer.config.code_digests import digest_code
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource
from trainer.data.digests import digest_data
from trainer.dataset.loading import Dataset
from trainer.readers.sources import list_paths
from trainer.storage import atomic, folders

GIT_SECONDS = 10

Origin = dict[str, Any]
"""How a run or a sweep was started: its `command`, `working_folder` and `git`."""


def find_origin(command: Sequence[str], project: Path | None) -> Origin:
    """Note how this process was started. `project` is the run file's folder, if there is one, whose git commit is
    noted.
    """
    return {
        "command": list(command),
        "working_folder": str(Path.cwd()),
        "git": _read_git_state(project or Path()),
    }


def read_origin(sweep: Path) -> Origin:
    """Read how a sweep was started, for its runs. A sweep of an earlier format gives an empty mapping."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((sweep / folders.PROVENANCE).read_bytes())
        return {key: stored[key] for key in ("command", "working_folder", "git")}
    return {}


def write_provenance(folder: Path, origin: Origin, config: RunConfig, dataset: Dataset) -> None:
    cards = [encoder.card for encoder in dataset.encoding.inputs if encoder.card]
    content = {
        **origin,
        "platform": platform.platform(),
        "versions": {"python": platform.python_version(), **_find_library_versions()},
        "data": {split: list(_describe(source, folder)) for split, source in config.data.sources().items()},
        "encoded_data": dataset.digest,
        "code": digest_code(config.to_dict()),
        "models": {card.source.model: card.commit for card in cards},
    }
    atomic.write(folder / folders.PROVENANCE, json.dumps(content, indent=2) + "\n", durable=False)


def _read_git_state(folder: Path) -> dict[str, Any] | None:
    """A folder's git commit and whether it has changes. `None` outside a repository, or without a commit or git."""

    def ask(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *words]
        done = subprocess.run(
            command, capture_output=True, check=True, stdin=subprocess.DEVNULL, timeout=GIT_SECONDS
        )
        return done.stdout.decode(errors="replace").strip()

    try:
        return {"commit": ask("rev-parse", "HEAD"), "has_changes": bool(ask("status", "--porcelain", "-uno"))}
    except (OSError, subprocess.SubprocessError):
        return None


@cache
def _find_library_versions() -> dict[str, str]:
    """The versions of stackfit, and of the installed libraries that it or one of its extras for users asks for."""
    names, versions = ["stackfit"], {}
    with suppress(metadata.PackageNotFoundError):
        required = [each for each in metadata.requires("stackfit") or [] if '"dev"' not in each]
        names += [re.split(r"[^\w.-]", each, maxsplit=1)[0] for each in required]
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _describe(source: AnySource, home: Path) -> Iterator[dict[str, str]]:
    """The digest of each file or folder of a source, with its path from the run's folder `home`."""
    for path in list_paths(source):
        is_on_same_drive = path.anchor == home.resolve().anchor
        name = os.path.relpath(path, home.resolve()) if is_on_same_drive else path
        yield {"path": Path(name).as_posix(), "sha256": digest_data(path)}
