"""Finding the folders of images and of masks in a data set, by the folders' names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from layers.errors import InputError, listing
from trainer.readers.folders.listing import SPLIT_NAMES, list_visible_entries
from trainer.tasks.mask.folders.pairs import IF_CLASSES, list_images, match_names, name_of

IMAGE, MASK = "image", "mask"
FIELD_WORDS = {
    IMAGE: ("image", "img", "photo", "picture", "frame", "input"),
    MASK: (
        "mask",
        "label",
        "annotation",
        "ann",
        "segmentation",
        "seg",
        "trimap",
        "gt",
        "truth",
        "groundtruth",
    ),
}
"""A folder holds a field if its name has one of these words, or its plural."""

Layout = dict[str, dict[str, Path]]
"""By split, then by field."""


def find_mask_layout(root: Path) -> Layout:
    """The labelled splits in a folder of images and masks, in the order of `SPLIT_NAMES`; none if it is not one.

    It may hold `images` and `masks`, or for each split `train/images`, `images/train` or `train_images`.
    """
    complete = {split: own for split, own in _field_folders(root).items() if len(own) == len(FIELD_WORDS)}
    if "train" not in complete and None in complete:
        complete["train"] = complete[None]
    if "train" not in complete or not _holds_pairs(complete["train"]):
        return {}
    return {split: _choose(complete[split], root) for split in SPLIT_NAMES if split in complete}


def find_mask_folders(root: Path) -> list[Path]:
    """Those that lie beside images, whose files are therefore no inputs."""
    return [
        folder
        for own in _field_folders(root).values()
        if len(own) == len(FIELD_WORDS) and _share_names(own)
        for folder in own[MASK]
    ]


def _field_folders(root: Path) -> dict[str | None, dict[str, list[Path]]]:
    """The folders that hold images and are named after a field, by the split that their path names, then by field."""
    found: dict[str | None, dict[str, list[Path]]] = defaultdict(dict)
    for folder in _subfolders(root):
        split, field = _split_of(folder), _field_of(folder)
        candidates = [(split, field, folder)]
        if split and not field:
            candidates += [(split, _field_of(inner), inner) for inner in _subfolders(folder)]
        if field and not split:
            candidates += [
                (_split_of(inner), field, inner) for inner in _subfolders(folder) if _split_of(inner)
            ]
        for own_split, own_field, path in candidates:
            if own_field and list_images(path):
                found[own_split].setdefault(own_field, []).append(path)
    return found


def _holds_pairs(folders: dict[str, list[Path]]) -> bool:
    """Classes may have such names too, as in `with_mask` and `other_images`. Then the names of the files decide."""
    are_plain = all(len(_words(folder)) == 1 for own in folders.values() for folder in own)
    are_alone = len(list(_subfolders(folders[IMAGE][0].parent))) <= len(FIELD_WORDS)
    return (are_plain and are_alone) or _share_names(folders)


def _share_names(folders: dict[str, list[Path]]) -> bool:
    images, masks = (
        [{name_of(file, folder): file for file in list_images(folder)} for folder in folders[field]]
        for field in (IMAGE, MASK)
    )
    return any(own.keys() & match_names(own, other).keys() for own in images for other in masks)


def _choose(candidates: dict[str, list[Path]], root: Path) -> dict[str, Path]:
    for field, folders in candidates.items():
        if len(folders) > 1:
            problem = f"{listing(each.relative_to(root).as_posix() for each in folders)} could each hold the {field}s"
            fix = f"name the two, as in `data.train: {{image: FOLDER, mask: FOLDER}}`; {IF_CLASSES}"
            raise InputError(problem, fix=fix, place=str(root))
    return {field: candidates[field][0] for field in FIELD_WORDS}


def _subfolders(folder: Path) -> Iterator[Path]:
    return (
        (entry for entry in sorted(list_visible_entries(folder)) if entry.is_dir())
        if folder.is_dir()
        else iter(())
    )


def _words(folder: Path) -> list[str]:
    """
    >>> _words(Path("PNGImages")), _words(Path("train_masks"))
    (['png', 'images'], ['train', 'masks'])
    """
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", folder.name)]


def _split_of(folder: Path) -> str | None:
    return next((split for split, names in SPLIT_NAMES.items() if set(names) & set(_words(folder))), None)


def _field_of(folder: Path) -> str | None:
    """`mask_images` holds masks."""
    words = {word.removesuffix("s") for word in _words(folder)}
    return next((field for field in (MASK, IMAGE) if words & set(FIELD_WORDS[field])), None)
