"""Finding the folders of images and of masks in a data set, by the folders' names."""

import re
from collections import defaultdict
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
"""The folders of a data set of images and masks, by split and then by field."""


def find_mask_layout(root: Path) -> Layout:
    """Find the folders of images and of masks for each split below `root`. The result is empty if there are none.

    `root` may hold `images` and `masks`, or for each split `train/images`, `images/train` or `train_images`. The
    splits come in the order of `SPLIT_NAMES`.
    """
    complete = {
        split: own for split, own in _find_field_folders(root).items() if len(own) == len(FIELD_WORDS)
    }
    if "train" not in complete and None in complete:
        complete["train"] = complete[None]
    if "train" not in complete or not _has_pairs(complete["train"]):
        return {}
    return {split: _choose_folders(complete[split], root) for split in SPLIT_NAMES if split in complete}


def find_mask_folders(root: Path) -> list[Path]:
    """Find the folders of masks that lie beside folders of images below `root`. Their files are not inputs."""
    return [
        folder
        for own in _find_field_folders(root).values()
        if len(own) == len(FIELD_WORDS) and _has_matching_names(own)
        for folder in own[MASK]
    ]


def _find_field_folders(root: Path) -> dict[str | None, dict[str, list[Path]]]:
    """Find the folders of pictures that are named like images or masks, by split and then by field."""
    found: dict[str | None, dict[str, list[Path]]] = defaultdict(dict)
    for folder in _list_subfolders(root):
        split, field = _split_of(folder), _field_of(folder)
        candidates = [(split, field, folder)]
        if split and not field:
            candidates += [(split, _field_of(inner), inner) for inner in _list_subfolders(folder)]
        if field and not split:
            candidates += [
                (_split_of(inner), field, inner) for inner in _list_subfolders(folder) if _split_of(inner)
            ]
        for own_split, own_field, path in candidates:
            if own_field and list_images(path):
                found[own_split].setdefault(own_field, []).append(path)
    return found


def _has_pairs(folders: dict[str, list[Path]]) -> bool:
    """Whether folders hold images and their masks, and are not classes such as `with_mask` and `other_images`.

    Where the folders' names leave that open, the names of their files decide.
    """
    are_plain = all(len(_split_name(folder)) == 1 for own in folders.values() for folder in own)
    are_alone = len(_list_subfolders(folders[IMAGE][0].parent)) <= len(FIELD_WORDS)
    return (are_plain and are_alone) or _has_matching_names(folders)


def _has_matching_names(folders: dict[str, list[Path]]) -> bool:
    """Whether any file in the folders of masks pairs by name with one in the folders of images."""
    images, masks = (
        [{name_of(file, folder): file for file in list_images(folder)} for folder in folders[field]]
        for field in (IMAGE, MASK)
    )
    return any(own.keys() & match_names(own, other).keys() for own in images for other in masks)


def _choose_folders(candidates: dict[str, list[Path]], root: Path) -> dict[str, Path]:
    """Pick the folder of each field, and raise `InputError` if several could hold it."""
    for field, folders in candidates.items():
        if len(folders) > 1:
            problem = f"{listing(each.relative_to(root).as_posix() for each in folders)} could each hold the {field}s"
            fix = f"name the two, as in `data.train: {{image: FOLDER, mask: FOLDER}}`; {IF_CLASSES}"
            raise InputError(problem, fix=fix, place=str(root))
    return {field: candidates[field][0] for field in FIELD_WORDS}


def _list_subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return [entry for entry in sorted(list_visible_entries(folder)) if entry.is_dir()]


def _split_name(folder: Path) -> list[str]:
    """Split a folder's name into lower-case words.

    >>> _split_name(Path("PNGImages")), _split_name(Path("train_masks"))
    (['png', 'images'], ['train', 'masks'])
    """
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", folder.name)]


def _split_of(folder: Path) -> str | None:
    return next(
        (split for split, names in SPLIT_NAMES.items() if set(names) & set(_split_name(folder))), None
    )


def _field_of(folder: Path) -> str | None:
    """Tell from a folder's name whether it holds images or masks.

    A name with both words, as `mask_images`, means masks.
    """
    words = {word.removesuffix("s") for word in _split_name(folder)}
    return next((field for field in (MASK, IMAGE) if words & set(FIELD_WORDS[field])), None)
