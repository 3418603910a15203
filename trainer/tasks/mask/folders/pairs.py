"""Pairing the files of two folders, such as images and their masks, by name."""

import re
from pathlib import Path
from unicodedata import normalize

from layers.errors import InputError
from trainer.inputs.image.settings import Images
from trainer.readers.folders.listing import list_visible_files, require_utf8

IF_CLASSES = "if the folders are classes, set `data.image.pair_folders=false`"

FilesByName = dict[str, Path]


def list_images(folder: Path) -> list[Path]:
    return sorted(file for file in list_visible_files(folder.absolute()) if Images.matches(file.name))


def name_of(file: Path, folder: Path) -> str:
    """Return the name by which a file is paired: its path below the folder, without the suffix."""
    return normalize("NFC", file.relative_to(folder.absolute()).with_suffix("").as_posix())


def require_images(folder: Path) -> FilesByName:
    """List a folder's images by the names that pair them.

    Raises `InputError` if there are none, or two share a name.
    """
    if not folder.is_dir() or not (files := list_images(folder)):
        fix = "give a folder of images for each field, or an array file for each"
        raise InputError("this is no folder of images", fix=fix, place=str(folder))
    require_utf8(files)
    named: FilesByName = {}
    for file in files:
        if (first := named.setdefault(name_of(file, folder), file)) != file:
            problem = f"{first.name} and {file.name} have the same name, so neither can be paired"
            raise InputError(problem, fix="rename or remove one", place=str(file.parent))
    return named


def match_names(images: FilesByName, partners: FilesByName) -> FilesByName:
    """Key each partner file, such as a mask, by the name of its image. A partner without an image keeps its own name.

    If no names match exactly, they are compared without the words that all the names in a folder share.

    >>> list(match_names({"img_1": Path(), "img_2": Path()}, {"1_mask": Path(), "2_mask": Path()}))
    ['img_1', 'img_2']
    """
    if images.keys() & partners.keys():
        return partners
    words = [{name: re.findall(r"[^\W\d_]+|\d+", name) for name in each} for each in (images, partners)]
    shared = {
        word for each in words for word in set.intersection(*map(set, each.values())) if not word.isdigit()
    }
    image_keys, partner_keys = (
        {tuple(word for word in own if word not in shared): name for name, own in each.items()}
        for each in words
    )
    if len(image_keys) < len(images) or len(partner_keys) < len(partners):
        return partners
    return {image_keys.get(key, name): partners[name] for key, name in partner_keys.items()}
