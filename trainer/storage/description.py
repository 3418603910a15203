"""What a checkpoint says about itself, checked and read without torch."""

import io
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from layers.errors import InputError, Key
from layers.options import Options
from trainer.config.run import RunConfig
from trainer.config.whereabouts import Whereabouts
from trainer.dataset.encoding import Encoding
from trainer.storage.folders import home_of
from trainer.storage.upgrade import upgrade

FORMAT = "stackfit"

T = TypeVar("T", bound=Options)


@dataclass(frozen=True)
class Description:
    """The settings of a stored run, and how it encodes its data."""

    config: RunConfig
    """The run's settings, with every layer and option spelt out, so that no later default can change them."""
    encoding: Encoding


class _WithoutTensors(pickle.Unpickler):
    """An unpickler that never imports or calls what the file names. Each tensor comes back as `None`."""

    def find_class(self, module: str, name: str) -> Any:
        return lambda *arguments: None

    def persistent_load(self, identity: object) -> None:
        return None


def describe(path: Path, data: bytes | None = None) -> Description:
    """Check a checkpoint, and read its settings and encoding without torch. `data` is its content, if read already."""
    source = io.BytesIO(path.read_bytes() if data is None else data)
    try:  # damaged bytes can make either reader raise nearly anything
        archive = zipfile.ZipFile(source)
        is_whole = archive.testzip() is None  # torch itself does not look at the checksums
    except Exception:
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is damaged, cut short, or not a checkpoint", fix="use another copy of it")
    try:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        content = _WithoutTensors(archive.open(name)).load()
        stamp = content["format"]
    except Exception:
        raise make_foreign_error(path) from None
    if stamp != FORMAT:
        raise make_foreign_error(path)
    content = follow_whereabouts(upgrade(content, path, make_foreign_error(path)), path)
    return Description(
        parse_stored(RunConfig, content.get("config"), path),
        parse_stored(Encoding, content.get("encoding"), path),
    )


def follow_whereabouts(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """The content of a stored file, with the paths in it brought up to date if its project has moved."""
    rest = {key: value for key, value in content.items() if key != "whereabouts"}
    if "whereabouts" not in content:
        return rest
    moved: dict[str, Any] = parse_stored(Whereabouts, content["whereabouts"], path).relocate(
        rest, home_of(path)
    )
    return moved


def make_foreign_error(path: Path) -> InputError:
    """The error for a file that is not a stackfit checkpoint."""
    problem = f"{path} is not a stackfit checkpoint, which holds only plain data and tensors"
    return InputError(problem, fix="use one that `stackfit train` wrote")


def parse_stored(kind: type[T], values: object, path: Path) -> T:
    """Validate stored `values` as the type `kind`. An error names the file at `path` as its cause."""
    try:
        return kind.parse(values)
    except InputError as error:
        mistake = error.mistakes[0]
        fix = (
            "name its plug-in with --plugin FILE, or install it"
            if _names_a_capability(mistake.key) or mistake.problem.startswith("unknown option `data.")
            else "use another copy, or upgrade stackfit"
        )
        raise InputError(f"{path} cannot be used: {mistake.problem}", fix=fix) from None


def _names_a_capability(key: Key) -> bool:
    """Whether the key holds a name that a plug-in can register: of a layer, a loss, an encoder or a sampler."""
    match key:
        case ("network" | "inputs" | "targets", *_, "type") | ("sampler",) | ("network", *_, "loss", _):
            return True
    return False
