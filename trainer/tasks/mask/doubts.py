"""Checks for mask values that could be classes or could mean something else. Only the user can tell, so a run stops."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from PIL import Image, ImageColor, ImageFilter

from layers.errors import InputError
from trainer.data.rows import Array
from trainer.inputs.image.pictures import LUMA
from trainer.tasks.classes.encoder import summarise_labels
from trainer.tasks.mask.files import USE_THRESHOLD, sort_classes
from trainer.tasks.mask.reading import MaskReader
from trainer.tasks.mask.settings import parse_pixel

ClassesByFile = Mapping[str, Collection[str]]

OTHER_SCALE = 16
"""The factor between two mask values that suggests that the masks use different scales, such as 1 and 255.

The higher value must also be at least `LEAST_BRIGHT`.
"""
LEAST_BRIGHT = 100
VOID_VALUES = ("255", "65535")
"""The highest values of 8 and of 16 bits, which commonly mark unlabelled pixels."""
VOID_GAP = 2.5
"""255 or 65535 is an ordinary class if the step up to it is at most this many times the usual step between classes."""
RIM_WIDTH = 2
RIM_SHARE = 0.9
FILES_INSPECTED = 8
LEAST_FLATNESS = 0.75
"""In a mask of regions, at least this share of the pixels equal their neighbour."""


def check_classes(files: ClassesByFile, reader: MaskReader, trained: Sequence[str] = ()) -> None:
    """Raise `InputError` for a mask value that may not be a class. The classes in `trained` are beyond doubt."""
    if reader.listed is not None:
        _check_listed(files, reader.listed)
        return
    labels = sort_classes({*trained, *(label for own in files.values() for label in own)})
    doubtful = [label for label in labels if label not in (*trained, *reader.joined.values())]
    if reader.config.classes == "all" or not doubtful:
        return
    lead = "correct the masks, or train again: " if trained else ""
    _check_scales({"the training data": trained, **files}, labels, doubtful, lead)
    if reader.config.ignore is None:
        _check_void(files, labels, doubtful, lead)
    for label in doubtful:
        _check_rim(label, files, reader, lead)


def _check_listed(files: ClassesByFile, listed: set[str]) -> None:
    """Raise `InputError` for a mask with a value that `data.mask.classes` does not list."""
    for path, own in files.items():
        if others := sort_classes(set(own) - listed):
            problem = f"the mask holds {summarise_labels(others)}, which `data.mask.classes` does not list"
            example = _write_mapping([(others[0], min(listed, default="0"))])
            fix = f"add it there or to `data.mask.ignore`, or map it to a class, as in `{example}`"
            raise InputError(problem, fix=fix, place=path)


def _check_scales(files: ClassesByFile, labels: Sequence[str], doubtful: Sequence[str], lead: str) -> None:
    """Raise `InputError` if low and high values never share a mask, as when tools write one object as 1 or as 255."""
    objects = sorted((label for label in labels if _measure_brightness(label) > 0), key=_measure_brightness)
    for count, (low, high) in enumerate(pairwise(objects), 1):
        if _measure_brightness(high) < max(OTHER_SCALE * _measure_brightness(low), LEAST_BRIGHT):
            continue
        sides = objects[:count], objects[count:]
        dim, bright = ([path for path, own in files.items() if set(own) & set(side)] for side in sides)
        if set(dim).isdisjoint(bright) and not set(objects).isdisjoint(doubtful):
            problem = (
                f"some masks mark objects with {summarise_labels(sides[0])}, as {dim[0]} does, and others with "
                f"{summarise_labels(sides[1])}, as {bright[0]} does. No mask holds both, so they may mean the same"
            )
            same = _write_mapping(zip(sides[1], sides[0], strict=False))
            fix = f"{lead}set `data.mask.classes` to `{same}` if they do, or to `all` if they are different classes"
            raise InputError(problem, fix=fix, key=("data", "mask", "classes"))


def _check_void(files: ClassesByFile, labels: Sequence[str], doubtful: Sequence[str], lead: str) -> None:
    """Raise `InputError` for a 255 or 65535 far above the other values, since it often marks unlabelled pixels."""
    values = sorted(int(label) for label in labels if not label.startswith("#"))
    if len(values) < 3 or (void := str(values[-1])) not in VOID_VALUES or void not in doubtful:
        return
    *steps, last = np.diff(values)
    if last > VOID_GAP * np.median(steps):
        problem = (
            f"beside the classes {summarise_labels(list(map(str, values[:-1])))}, masks such as "
            f"{_find_files_with(void, files)[0]} hold {void}, which often marks unlabelled pixels"
        )
        fix = f"{lead}set `data.mask.ignore={void}` if it does, or `data.mask.ignore=[]` if it is a class"
        raise InputError(problem, fix=fix, key=("data", "mask", "ignore"))


def _check_rim(label: str, files: ClassesByFile, reader: MaskReader, lead: str) -> None:
    """Raise `InputError` for a value that is only a thin rim between others, as smooth resizing makes."""
    paths = _find_files_with(label, files)
    inspected = paths[:: math.ceil(len(paths) / FILES_INSPECTED)]
    if all(len(files[path]) > 2 and _is_rim(label, path, reader) for path in inspected):
        problem = (
            f"in masks such as {paths[0]}, the value {label} is only a thin rim between lower and higher values, "
            "as smooth resizing makes"
        )
        fix = (
            f"{lead}{USE_THRESHOLD}; or list it in `data.mask.ignore`; or, if it is a class, "
            "set `data.mask.classes=all`"
        )
        raise InputError(problem, fix=fix, key=("data", "mask", "threshold"))


def _is_rim(label: str, path: str, reader: MaskReader) -> bool:
    """Whether a class looks like a blurred edge between other classes in one mask file.

    It does if nearly all its pixels lie close to both a darker and a lighter value that could blend into it.
    """
    mask = reader.read(path)
    places, classes = mask.to_positions(mask.pixels), reader.list_classes(mask.contents)
    if (places[:, 1:] == places[:, :-1]).sum() < LEAST_FLATNESS * places[:, 1:].size:
        return False
    offsets = np.array([_to_rgba(other or label) for other in classes]) - _to_rgba(label)
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(min=1e-9)
    has_opposite = (directions @ directions.T).min(1) < -0.99
    sides = np.sign(offsets @ [*LUMA, 1]) * has_opposite
    is_between = _widen((sides < 0)[places]) & _widen((sides > 0)[places])
    is_own = np.array([other == label for other in classes])[places]
    return bool(is_between[is_own].mean() >= RIM_SHARE)


def _widen(flags: Array) -> Array:
    """Flag the pixels that lie within `RIM_WIDTH` of a flagged one."""
    blurred = Image.fromarray(flags).convert("L").filter(ImageFilter.BoxBlur(RIM_WIDTH))
    return np.asarray(blurred) > 0


def _to_rgba(label: str) -> Array:
    """Convert a mask label (a grey level or a `#` colour) to premultiplied RGBA, in which blending is linear."""
    if not label.startswith("#"):
        return np.array([int(label)] * 3 + [255], float)
    *channels, opacity = np.array(ImageColor.getcolor(label, "RGBA"), float)
    return np.append(np.array(channels) * opacity / 255, opacity)


def _measure_brightness(label: str) -> float:
    return float(_to_rgba(label)[:3].max())


def _find_files_with(label: str, files: ClassesByFile) -> list[str]:
    return [path for path, own in files.items() if label in own]


def _write_mapping(pairs: Iterable[tuple[str, str]]) -> str:
    """Write pairs of classes as a YAML mapping, for a message.

    >>> _write_mapping([("255", "1"), ("#ff0000", "#010101")])
    '{255: 1, "#ff0000": "#010101"}'
    """
    entries = (": ".join(json.dumps(parse_pixel(label)) for label in pair) for pair in pairs)
    return "{" + ", ".join(entries) + "}"
