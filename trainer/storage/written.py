"""The record of the files that commands have written in a folder, by which they may be replaced later."""

import os
from contextlib import suppress
from pathlib import Path

from trainer.data.digests import digest_file

RECORD = ".stackfit-written"
"""The file that lists each output's SHA-256 and name. Lines are only appended, so commands may run side by side."""


def record_output(path: Path) -> None:
    """Add a finished output to its folder's record. If that fails, replacing the output later takes `--overwrite`."""
    with suppress(OSError):
        line = _line_for(path)
        with path.with_name(RECORD).open("ab") as record:
            record.write(line)


def is_unchanged_output(path: Path) -> bool:
    """Whether a command wrote the file at `path`, and it has not changed since."""
    try:
        return _line_for(path) in path.with_name(RECORD).read_bytes()
    except OSError:
        return False


def record_folder(folder: Path) -> None:
    """Note all the files of a new folder of outputs."""
    (folder / RECORD).write_bytes(b"".join(map(_line_for, sorted(folder.iterdir()))))


def find_foreign_entries(folder: Path) -> list[Path]:
    """The files and folders in `folder` that are not unchanged outputs of stackfit."""
    record = folder / RECORD
    known = set(record.read_bytes().splitlines(keepends=True)) if record.is_file() else set()
    entries = sorted(set(folder.iterdir()) - {record})
    return [path for path in entries if not (path.is_file() and _line_for(path) in known)]


def _line_for(path: Path) -> bytes:
    return b"%s  %s\n" % (digest_file(path).encode(), os.fsencode(path.name))
