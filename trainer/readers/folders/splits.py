"""A folder whose subfolders are splits, such as `train` and `val`."""

from collections.abc import Mapping
from pathlib import Path
from unicodedata import normalize

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.config.sources import AnySource, list_source_names
from trainer.data.media import list_media_suffixes
from trainer.readers.folders.listing import SPLIT_NAMES, list_visible_entries, list_visible_files


def keep_open_splits(found: Mapping[str, AnySource], data: DataConfig) -> dict[str, AnySource]:
    """Filter the splits `found` as subfolders of the training folder, dropping any that the user has configured."""
    is_set = {"validation": data.validation != DataConfig().validation or data.split.folds, "test": data.test}
    return {split: source for split, source in found.items() if not is_set.get(split)}


def describe_splits(root: Path, splits: Mapping[str, AnySource], holds: str, why_unused: str) -> list[str]:
    """Write notes for the user on which subfolder became which split, and which subfolders were left out."""
    used = {
        split: [Path(name).relative_to(root) for name in list_source_names(each)]
        for split, each in splits.items()
    }
    roles = ", ".join(
        " with ".join(f"`{path.as_posix()}`" for path in paths) + f" is `data.{split}`"
        for split, paths in used.items()
    )
    entered = {normalize("NFC", path.parts[0]) for paths in used.values() for path in paths}
    unused = [name for name in list_subfolders(root) if name not in entered]
    note = f"{root.name} holds {holds}: {roles}"
    return [note, f"{listing(unused)} in {root.name} left out: {why_unused}"] if unused else [note]


def find_split_folders(root: Path) -> dict[str, Path]:
    """Find the subfolders of `root` that are labelled splits, in the order of `SPLIT_NAMES`.

    The result is empty if the subfolders are classes.
    """
    folders = list_subfolders(root) if root.is_dir() else {}
    named = {
        split: found
        for split, names in SPLIT_NAMES.items()
        if (found := [folder for name, folder in folders.items() if name.casefold() in names])
    }
    if "train" not in named:
        return {}
    classes = list_subfolders(named["train"][0]).keys()
    has_others = sum(map(len, named.values())) < len(folders)
    # A class may be called `train`, beside `bus` and `car`.
    if has_others and not (classes and len(named) > 1):
        return {}
    for split, found in named.items():
        if len(found) > 1:
            problem = f"{listing(folder.name for folder in found)} could each be the {split} split"
            fix = "name the folders under `data.train`, `data.validation` and `data.test`"
            raise InputError(problem, fix=fix, place=str(root))
    return {
        split: folder
        for split, (folder,) in named.items()
        if split == "train" or classes & list_subfolders(folder).keys()
    }


def list_subfolders(folder: Path) -> dict[str, Path]:
    """The subfolders that have a file of some medium somewhere below them, by name."""
    return {
        normalize("NFC", entry.name): entry
        for entry in sorted(list_visible_entries(folder))
        if entry.is_dir()
        and any(file.name.lower().endswith(list_media_suffixes()) for file in list_visible_files(entry))
    }
