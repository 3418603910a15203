"""A target of image paths: a class for each pixel of an input image."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from layers.errors import InputError, Mistake, Mistakes
from layers.graph import Target
from layers.tasks.mask.spec import IGNORED
from trainer.config.data import DataConfig
from trainer.data.allocation import allocate
from trainer.data.rows import Array, Field, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.inputs.image import pictures
from trainer.inputs.image.encoder import BROKEN_SHOWN, HEADERS_READ, ImageEncoder, channels_first
from trainer.processes import usable_cores
from trainer.tasks.base import EncodedTarget, Overlay, PredictionFile, TargetEncoder, TrainingDefaults
from trainer.tasks.classes.encoder import some_names
from trainer.tasks.mask.files import MAX_CLASSES, MaskFile, Size, as_png, likeliest, nearest, turned
from trainer.tasks.mask.legend import Contents, Legend
from trainer.tasks.mask.network import mask_layers

DEFAULT_SIDE = 128
"""The side of a square with as many pixels as images get by default."""
KEY = ("data", "target")
OFF_CENTRE = 0.05
"""A class whose mean place is this share of the width from the middle keeps to that side."""

DrawnOn = Literal["upright", "stored"]
T = TypeVar("T")


class _RowImage(NamedTuple):
    """The input image of one row."""

    name: str
    size: Size
    """When it stands upright."""
    orientation: int = 1

    def drawn_on(self, mask: MaskFile) -> DrawnOn | None:
        """Which of the image's two forms the mask was drawn on, if their sizes tell."""
        if self.orientation not in pictures.SIDEWAYS or self.size[0] == self.size[1] or mask.is_turned:
            return None
        return "stored" if mask.size == self.size[::-1] else "upright"


class MaskEncoder(TargetEncoder, kind="mask"):
    largest_batch = 8
    most_epochs = 100
    predicts_files = True

    image: str
    """The input that it lies over."""
    height: int
    width: int
    labels: list[str]
    ignored: list[str]
    legend: Legend
    drawn_on: DrawnOn | None
    max_values: int
    has_sides: bool = True
    """Whether some class keeps to one side of the images, as a left lung does."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "image" and not field.is_array

    @classmethod
    def input_settings(cls, field: TrainingField, data: DataConfig) -> DataConfig:
        """Outlines need more pixels than a class does. Images keep their usual proportions."""
        if data.image.size:
            return data
        paths = field.column.gather_every(math.ceil(len(field.column) / HEADERS_READ))
        size = np.median(_for_each(pictures.shape_of_file, paths), axis=0)[1:]
        size = (size * min(DEFAULT_SIDE / math.sqrt(size.prod()), 1)).round().clip(min=1)
        return data.clone(image=data.image.clone(size=size.astype(int).tolist()))

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        image = next((each for each in inputs if isinstance(each, ImageEncoder)), None)
        if image is None:
            problem = f"the target `{field.name}` holds masks, but no input is an image"
            raise InputError(problem, fix="add a column with the path of each mask's image", key=KEY)
        paths = field.rows.column(field.name)

        def survey(row: int) -> tuple[Contents, DrawnOn | None, list[float]]:
            mask = MaskFile.read(paths[row], data.mask.max_values)
            drawn_on = _image_of(field.rows, image.name, row).drawn_on(mask)
            return Contents(mask.storage, mask.colours), drawn_on, _offsets(mask)

        contents, forms, offsets = zip(*_for_each(survey, field.training.tolist()), strict=True)
        legend, told = Legend.of(contents), set(forms) - {None}
        ignored = [legend.label_of(each) for each in data.mask.ignore]
        found = defaultdict(list)
        for each, own in zip(contents, offsets, strict=True):
            for label, offset in zip(legend.labels(each), own, strict=True):
                found[label].append(offset)
        return cls(
            name=field.name,
            image=image.name,
            height=image.height,
            width=image.width,
            labels=_checked_labels(field.name, found.keys() - ignored),
            ignored=ignored,
            legend=legend,
            drawn_on=data.mask.drawn_on or (told.pop() if len(told) == 1 else None),
            max_values=data.mask.max_values,
            has_sides=any(abs(np.mean(each)) > OFF_CENTRE for each in found.values()),
        )

    def signature(self) -> Target:
        return Target("mask", tuple(self.labels), (self.height, self.width))

    def overlay(self) -> Overlay:
        return Overlay(self.image, IGNORED)

    def treatment(self) -> str:
        classes = f"{len(self.labels)} classes ({some_names(self.labels)})"
        ignoring = f", ignoring {some_names(self.ignored)}" if self.ignored else ""
        return f"mask of `{self.image}`, {classes}{ignoring}, scored at {self.height} x {self.width}"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        paths, size = rows.column(self.name), (self.height, self.width)
        codes = allocate((len(rows), *size), np.uint8)

        def decode(row: int) -> list[str]:
            """Leaves each pixel as a place in the labels of its own file."""
            mask = MaskFile.read(paths[row], self.max_values)
            pixels = nearest(self._over(mask, _image_of(rows, self.image, row)), size)
            codes[row] = np.searchsorted(list(mask.colours), pixels)
            return self.legend.labels(Contents(mask.storage, mask.colours))

        found = _for_each(decode, range(len(rows)))
        known = {*self.labels, *self.ignored}
        unseen = Counter(label for each in found for label in set(each) - known)
        tally.unseen_labels[self.name].update(unseen)
        labels = (*self.labels, *_in_order(unseen))
        _require_few(self.name, len(labels))
        code_of = {label: code for code, label in enumerate(labels)}
        for row, own in enumerate(found):
            codes[row] = np.array([code_of.get(label, IGNORED) for label in own], np.uint8)[codes[row]]
        if self.labels[-1] == "255" and len(self.labels) > 2 and int(self.labels[-2]) < 2 * len(self.labels):
            tally.remarks.append(
                "255 counts as a class; if it marks unlabelled pixels, set `data.mask.ignore=255`"
            )
        return EncodedTarget(codes, labels)

    def _over(self, mask: MaskFile, image: _RowImage) -> Array:
        """The mask's pixels as they lie over the upright image."""
        pixels = mask.pixels
        if image.orientation != 1 and not mask.is_turned:
            drawn_on = image.drawn_on(mask) or self.drawn_on
            if drawn_on is None:
                problem = (
                    f"{image.name} has an EXIF turn, and its size does not tell whether the mask follows that"
                )
                fix = "train with `data.mask.drawn_on` set to `upright` or `stored`, or save both upright"
                raise InputError(problem, fix=fix, place=mask.path)
            pixels = turned(pixels, image.orientation) if drawn_on == "stored" else pixels
        if pixels.shape != image.size:
            sizes = [f"{width} wide and {height} high" for height, width in (pixels.shape, image.size)]
            problem = f"the mask is {sizes[0]}, but its image {image.name} is {sizes[1]}"
            raise InputError(problem, fix="give each image a mask of its own size", place=mask.path)
        return pixels

    def prediction_files(self, values: Array, rows: Rows) -> list[PredictionFile]:
        def file(row: int) -> PredictionFile:
            image = _image_of(rows, self.image, row)
            content = as_png(likeliest(values[row], image.size), self.labels, self.legend.palette)
            return PredictionFile(f"{Path(image.name).stem}.png", content)

        return _for_each(file, range(len(rows)))

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        masks = [each.name for each in targets if isinstance(each, MaskEncoder)]
        return mask_layers(
            self.image,
            inputs,
            masks,
            has_other_targets=len(masks) < len(targets),
            is_pretrained=is_pretrained,
        )

    def default_augmentation(self) -> dict[str, Any]:
        return {"shift": 0.1, "crop": 0.5, "flip": not self.has_sides}

    def training_defaults(self) -> TrainingDefaults:
        """Scores on a few images swing until the rate has fallen, so a run is not stopped before that."""
        return TrainingDefaults({"patience": None}, averages_weights=True)


def _offsets(mask: MaskFile) -> list[float]:
    """How far to the right of the middle each of its values lies on average, as a share of the width."""
    places, width = np.searchsorted(list(mask.colours), mask.pixels), mask.pixels.shape[1]
    across = np.broadcast_to((np.arange(width) + 0.5) / width - 0.5, places.shape)
    offsets: list[float] = (
        np.bincount(places.ravel(), across.ravel()) / np.bincount(places.ravel())
    ).tolist()
    return offsets


def _image_of(rows: Rows, name: str, row: int) -> _RowImage:
    if name in rows.arrays:
        return _RowImage(name, channels_first(values_of(rows.arrays[name])).shape[2:])
    if (path := rows.column(name)[row]) is None:
        raise InputError(f"`{name}` is blank", fix="give every row an image", place=rows.table.place(row))
    shape, orientation = pictures.header_of_file(path)
    return _RowImage(path, shape[1:], orientation)


def _for_each(read: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """On all the cores. The files that cannot be used are reported together."""

    def attempt(item: Any) -> T | InputError:
        try:
            return read(item)
        except InputError as error:
            return error

    with ThreadPoolExecutor(usable_cores()) as pool:
        results = list(pool.map(attempt, items))
    errors = [each for each in results if isinstance(each, InputError)]
    mistakes = Mistakes(dict.fromkeys(mistake for error in errors for mistake in error.mistakes))
    if more := mistakes[BROKEN_SHOWN:]:
        mistakes[BROKEN_SHOWN:] = [Mistake(f"{len(more):,} more of the files cannot be used", more[0].fix)]
    mistakes.raise_any()
    return [each for each in results if not isinstance(each, InputError)]


def _in_order(labels: Iterable[str]) -> list[str]:
    return sorted(labels, key=lambda label: (len(label), label))


def _checked_labels(name: str, found: set[str]) -> list[str]:
    if len(found) < 2:
        problem = f"the training masks of `{name}` have fewer than two classes"
        raise InputError(problem, fix="give masks with two or more values that are not ignored", key=KEY)
    _require_few(name, len(found))
    if wide := [label for label in found if not label.startswith("#") and not 0 <= int(label) < 2**16]:
        problem = f"`{name}` has the value {min(wide)}, which a PNG cannot hold"
        raise InputError(problem, fix="number the classes from 0, or list it in `data.mask.ignore`", key=KEY)
    return _in_order(found)


def _require_few(name: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        problem = f"the masks of `{name}` have {classes:,} different values, and the limit is {MAX_CLASSES}"
        fix = "give each class one value in all the masks; JPEG compression and smooth resizing invent more"
        raise InputError(problem, fix=fix, key=KEY)
