"""Arguments that several commands take."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from layers.errors import InputError, suggestion
from trainer.config import own_files
from trainer.config.overrides import parse_override
from trainer.config.sources import AnySource, require_source


def split_paths_and_overrides(words: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Sort words into paths and overrides. An override has `=` or starts with `~`, and names no existing file."""
    is_override = [("=" in word or word.startswith("~")) and not _exists(word) for word in words]
    paths = [Path(word) for word, flag in zip(words, is_override, strict=True) if not flag]
    return paths, [word for word, flag in zip(words, is_override, strict=True) if flag]


def _exists(word: str) -> bool:
    try:
        return Path(word).exists()
    except OSError:  # too long to be a path
        return False


def find_run_file_and_overrides(arguments: Namespace) -> tuple[Path | None, list[str]]:
    """Give the run file that a command's arguments name, by path or by Hydra's flags, and the overrides."""
    paths, overrides = split_paths_and_overrides(arguments.words)
    for flag, folder in (("--config-path", arguments.config_path), ("--config-dir", arguments.config_dir)):
        if folder and not folder.is_dir():
            raise InputError(f"there is no folder {folder}", fix="name a folder of YAML files", place=flag)
    if arguments.config_name or arguments.config_path:
        if paths:
            fix = "give either FILE.yaml, or --config-name and --config-path"
            raise InputError(f"`{paths[0]}` would be a second run file", fix=fix)
        return _find_named_run_file(arguments), overrides
    if len(paths) > 1:
        raise InputError(f"`{paths[1]}` is not an override", fix="give one run file, then key=value pairs")
    if paths and paths[0].suffix.lower() not in (".yaml", ".yml", "") and paths[0].exists():
        fix = f"use `data.train={paths[0]} data.target=NAME`, or make one with `stackfit init`"
        raise InputError(f"{paths[0]} is not a YAML run file", fix=fix)
    return paths[0] if paths else None, overrides


def _find_named_run_file(arguments: Namespace) -> Path:
    name = arguments.config_name or "config"
    folders = [arguments.config_path or Path(), *filter(None, [arguments.config_dir])]
    for folder in folders:
        if path := own_files.find(folder, name):
            return path
    known = [option for folder in folders for option in own_files.list_options(folder)]
    fix = suggestion(name, known) if known else "name its folder with --config-path"
    where = " or ".join(str(folder.absolute()) for folder in folders)
    raise InputError(f"there is no config `{name}` in {where}", fix=fix, place="--config-name")


def parse_data_source(word: str) -> AnySource:
    """Read a DATA argument: a path, a pattern, a list like `[a.csv,b.csv]` or a mapping like `{x: x.npy}`."""
    is_list = word.startswith("[") and word.endswith("]")
    if not (is_list or word.startswith("{")) or _exists(word):
        return word
    try:
        return require_source(parse_override(f"data.train={word}").value)
    except ValueError as error:
        raise InputError(f"`{word}` does not name any data", fix=str(error)) from None


def split_names(values: Sequence[str]) -> list[str]:
    """Read an option that may be repeated, and whose values may each hold several names with commas between."""
    return list(dict.fromkeys(name.strip() for names in values for name in names.split(",") if name.strip()))
