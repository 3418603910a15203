"""The comments at the top of a run's `config.yaml`, which say how and where it was written."""

import json
import re
from pathlib import Path
from typing import Any

from layers.errors import InputError
from trainer.config.whereabouts import Whereabouts, list_stored_paths

FORMAT_MARK = "# stackfit format "
WHEREABOUTS_MARK = "# whereabouts "


def make_stamp(version: int, settings: dict[str, Any], folder: Path) -> str:
    whereabouts = Whereabouts.of(list_stored_paths(settings), folder)
    return f"{FORMAT_MARK}{version}\n{WHEREABOUTS_MARK}{json.dumps(whereabouts.to_dict())}\n"


def read_stamped_version(path: Path) -> int:
    """Read the format version from the top of a `config.yaml`. A file with no stamp has format 1."""
    stamp = re.match(rf"{FORMAT_MARK}(\d+)".encode(), path.read_bytes())
    return int(stamp[1]) if stamp else 1


def follow_stamp(settings: Any, path: Path) -> Any:
    """Update the paths in a run file's settings, if a run wrote the file and its folder has moved since."""
    stamp = re.match(rf"{FORMAT_MARK}\d+\r?\n{WHEREABOUTS_MARK}(.*)".encode(), path.read_bytes())
    try:
        return Whereabouts.parse(json.loads(stamp[1])).relocate(settings, path.parent) if stamp else settings
    except (InputError, ValueError):  # a comment may be edited freely
        return settings
