"""Loading the plug-in files that the user names. A checkpoint can never name one."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path

from layers.errors import InputError

PREFIX = "stackfit_plugin_"


def list_loaded_plugins() -> list[str]:
    """The plug-in files that this process has run, so that the processes it starts can run them too."""
    return [str(module.__file__) for name, module in sys.modules.copy().items() if name.startswith(PREFIX)]


def load_plugin(path: Path) -> None:
    """Run a plug-in file once. Its folder stays off `sys.path`, where it could hide our own packages."""
    name = f"{PREFIX}{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}"
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, path.resolve()) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise InputError(f"there is no Python file {path}", fix="check the path of the plug-in")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin
        ]
        line = frames[-1].lineno if frames else getattr(error, "lineno", 1)
        if isinstance(error, InputError):
            raise InputError(
                error.mistakes[0].problem, fix=error.mistakes[0].fix, place=f"{path}:{line}"
            ) from None
        problem = f"the plug-in failed to load: {type(error).__name__}: {error}"
        raise InputError(problem, fix="correct the file", place=f"{path}:{line}") from None
