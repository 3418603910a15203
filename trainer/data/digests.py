"""The SHA-256 digests of files and folders, in hexadecimal."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_data(path: Path) -> str:
    """Digest a file of data, or a folder by the names and the digests of the files in it that are not hidden."""
    if not path.is_dir():
        return _digest_if_readable(path)
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")):
        name = file.relative_to(path)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            digest.update(os.fsencode(f"{_digest_if_readable(file)}  {name.as_posix()}\n"))
    return digest.hexdigest()


def _digest_if_readable(path: Path) -> str:
    """Digest a file, or return the empty string for one that cannot be read again, such as a pipe."""
    with suppress(OSError):
        if path.is_file():
            return _digest_version(path, path.stat().st_mtime_ns, path.stat().st_size)
    return ""


@lru_cache(maxsize=100_000)
def _digest_version(path: Path, modified: int, size: int) -> str:
    """Digest a file once for each size and time of change, since the runs of a sweep share their files."""
    return digest_file(path)
