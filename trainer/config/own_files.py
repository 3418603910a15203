"""The user's config files. Hydra merges them, but our loader reads them, so all follow a run file's rules."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import cache
from importlib.resources import files
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from layers.errors import InputError, Key, Mistakes
from trainer.config import yaml_text
from trainer.config.places import Places, key_of, place_in_mapping

PACKAGE = "trainer.configs"
ROOT_GROUPS = ("data", "network", "engine", "optimizer", "schedule", "logger", "sweep")
"""The config groups that the root config lists, and that are merged before the run file."""
WHOLE_RUN_GROUPS = ("experiment", "debug")
"""The config groups whose options are written like a whole run file."""
GROUPS = (*ROOT_GROUPS, *WHOLE_RUN_GROUPS)
SUFFIXES = (".yaml", ".yml")
LIST_KEYS = {"network": "layers", "engine": "prefer"}


def list_options(folder: Path) -> dict[str, Path]:
    return {
        path.stem: path for path in sorted(folder.glob("*.y*ml"), reverse=True) if path.suffix in SUFFIXES
    }


@cache
def list_packaged_options(group: str) -> dict[str, Path]:
    return list_options(Path(str(files(PACKAGE))) / group) if group in GROUPS else {}


def find(folder: Path, name: str) -> Path | None:
    paths = (folder / f"{name.removesuffix('.yaml')}{suffix}" for suffix in ("", *SUFFIXES))
    return next((path for path in paths if path.suffix in SUFFIXES and path.is_file()), None)


def read(path: Path, *, is_whole_run: bool = True) -> yaml_text.Document:
    """Read and check a file for Hydra to merge. Each entry of its `defaults` must be a name, or a group and option."""
    return _check_document(yaml_text.load_file(path), path, is_whole_run)


def from_mapping(settings: Mapping[str, Any]) -> yaml_text.Document:
    """Make a run file of settings given in Python. The references of an OmegaConf config are resolved first."""
    if not settings:
        return yaml_text.Document({})
    text = yaml_text.dump(to_yaml_values(settings, ()), inline=True)
    return _check_document(yaml_text.load(text, "config"), None, is_whole_run=True)


def to_yaml_values(value: Any, key: Key) -> Any:
    """Convert Python values, such as paths, tuples, enums and NumPy numbers, to those that YAML has."""
    if len(key) > yaml_text.MAX_DEPTH:
        raise InputError("the settings hold themselves, or nest too deep", fix="flatten them", place="config")
    if OmegaConf.is_config(value):
        try:
            return yaml_text.escape_references(
                to_yaml_values(OmegaConf.to_container(value, resolve=True), key)
            )
        except OmegaConfBaseException as error:
            problem = str(error).splitlines()[0]
            raise InputError(problem, fix="correct that reference", place=place_in_mapping(key)) from None
    if isinstance(value, Mapping):
        return {str(name): to_yaml_values(item, (*key, name)) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_yaml_values(item, (*key, index)) for index, item in enumerate(value)]
    if isinstance(value, Enum):
        return to_yaml_values(value.value, key)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return to_yaml_values(value.tolist(), key)
    if isinstance(value, str | PathLike):
        return str(fspath(value))
    if value is None or type(value) in (bool, int, float):
        return value
    fix = "give text, numbers, lists and mappings; data has arguments of its own, and code is named by `_target_`"
    raise InputError(f"a {type(value).__name__} cannot be a setting", fix=fix, place=place_in_mapping(key))


def _check_document(
    document: yaml_text.Document, path: Path | None, is_whole_run: bool
) -> yaml_text.Document:
    values = {} if document.values is None else document.values
    if not isinstance(values, dict):
        fix = "write sections such as `data:`; `stackfit init` prints a run file for your data"
        raise InputError("this is not a run file", fix=fix, place=f"{path}:1")
    document.values = {key: value for key, value in values.items() if value is not None or not is_whole_run}
    places, mistakes = Places(), Mistakes()
    places.add_file(path, document.lines)
    with mistakes.gather("defaults"):
        _check_defaults(document.values.get("defaults", []))
    for name, section in document.values.items() if is_whole_run else ():
        with mistakes.gather(name):
            _check_section(name, section)
    with mistakes.gather():
        _check_interpolations(document.values)
    with places.locate_mistakes():
        mistakes.raise_any()
    return document


def _check_defaults(entries: object) -> None:
    if not isinstance(entries, list):
        raise InputError("`defaults` must be a list", fix="start each entry with `- `")
    for index, entry in enumerate(entries):
        if not isinstance(entry, str) and not (isinstance(entry, dict) and len(entry) == 1):
            fix = "write `- FILE` or `- GROUP: OPTION`, each on a line of its own"
            raise InputError(f"{entry!r:.60} is not an entry of `defaults`", fix=fix, key=(index,))


def _check_section(name: str, section: object) -> None:
    if name == "hydra" and not isinstance(section, dict):
        raise InputError(f"`hydra` cannot be {section!r:.60}", fix="write `key: value` pairs under it")
    if name in GROUPS and name != "logger" and isinstance(section, list):
        fix = f"put the list under `{LIST_KEYS[name]}:`" if name in LIST_KEYS else "take away the dashes"
        raise InputError(f"`{name}` cannot be a list", fix=fix)


def _check_interpolations(values: dict[str, Any]) -> None:
    try:
        if "${" in repr(values):
            OmegaConf.create(values)
    except OmegaConfBaseException as error:
        fix = "close the brace, or write `\\${` for the characters themselves"
        raise InputError("`${` starts no valid interpolation", fix=fix, key=key_of(error.full_key)) from None


def take_choices(values: dict[str, Any], groups: tuple[str, ...]) -> dict[str, tuple[str | None, int | None]]:
    """Remove from a config file's `values` the entries that choose an option for one of the config `groups`.

    Return, by group, the chosen option and its index in `defaults`. The index is None for a top-level key.
    """
    choices: dict[str, tuple[str | None, int | None]] = {}
    others = []
    for index, entry in enumerate(values.get("defaults", [])):
        group, option = next(iter(entry.items())) if isinstance(entry, dict) else ("", None)
        if (group := group.removeprefix("override ").lstrip("/")) in groups:
            choices[group] = None if option is None else str(option), index
        else:
            others.append(entry)
    values["defaults"] = others
    return choices | {
        group: (values.pop(group), None) for group in groups if isinstance(values.get(group), str)
    }


def find_package(path: Path, name: str) -> str | None:
    """The Hydra package of a file: its `@package` header, or else `_global_` if the file is written as a whole run."""
    text = path.read_bytes()[: yaml_text.MAX_BYTES].decode(errors="replace")
    if header := re.search(r"^\ufeff?#\s*@package\s+(\S+)", text, re.MULTILINE):
        return header[1]
    return "_global_" if "/" not in name or name.partition("/")[0] in (*WHOLE_RUN_GROUPS, "..") else None


def register_search_path(folder: Path) -> str:
    Plugins.instance().register(OwnFiles)
    return f"{OwnFiles.scheme()}://{quote(str(folder), errors='surrogateescape')}"


class OwnFiles(ConfigSource):
    """A Hydra config source that reads the user's folder with our YAML loader."""

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self.folder = Path(unquote(self.path, errors="surrogateescape"))

    @staticmethod
    def scheme() -> str:
        return "stackfit"

    def load_config(self, config_path: str) -> ConfigResult:
        path = find(self.folder, config_path)
        assert path is not None, "Hydra asks `is_config` first"
        package = find_package(path, config_path)
        values = read(path, is_whole_run=package == "_global_").values
        if package == "_global_":
            choices = take_choices(values, ROOT_GROUPS)
            values["defaults"] += [{f"override /{group}": option} for group, (option, _) in choices.items()]
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(values), {"package": package})

    def available(self) -> bool:
        return self.folder.is_dir()

    def is_group(self, config_path: str) -> bool:
        return (self.folder / config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return find(self.folder, config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return [] if results_filter is ObjectType.GROUP else sorted(list_options(self.folder / config_path))
