"""A target of image paths: a class for each pixel of an input image."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from layers.errors import InputError
from layers.graph import Target
from layers.tasks.mask.spec import IGNORED
from trainer.config.data import DataConfig
from trainer.data.allocation import allocate
from trainer.data.rows import Array, Field, Rows, TrainingField
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.inputs.files import has_file_in_every_row, process_files
from trainer.inputs.image import pictures
from trainer.inputs.image.encoder import ImageEncoder
from trainer.inputs.image.files import HEADERS_READ, pick_evenly
from trainer.inputs.image.footprint import count_pixels
from trainer.inputs.image.settings import image_config
from trainer.tasks.abilities import LiesOverImage, Overlay, PredictionFile, PredictsFiles
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.classes.encoder import summarise_labels
from trainer.tasks.mask.doubts import ClassesByFile, check_classes
from trainer.tasks.mask.files import (
    MAX_CLASSES,
    SHARPEN,
    Contents,
    MaskFile,
    as_png,
    choose_likeliest,
    resize_nearest,
    sort_classes,
)
from trainer.tasks.mask.legend import Legend
from trainer.tasks.mask.network import build_mask_layers
from trainer.tasks.mask.placement import DrawnOn, RowImage, find_image
from trainer.tasks.mask.reading import MaskReader, TrueMask
from trainer.tasks.mask.settings import MaskSettings
from trainer.tasks.recipe import Recipe

DEFAULT_SIDE = 128
"""By default, the images of a mask task are scaled down to as many pixels as a square with this side has."""
BYTES_PER_PIXEL = 20
"""The memory that it takes to enlarge a predicted mask, for each pixel of its image."""
KEY = ("data", "target")
OFF_CENTRE = 0.05
"""A class keeps to one side of the images if its mean place is this share of the width away from the middle."""


class MaskEncoder(LiesOverImage, PredictsFiles, kind="mask"):
    """A target of mask files, which the network learns as a class for each pixel of an input image."""

    image: str
    """The name of the image input that the masks lie over."""
    height: int
    width: int
    labels: list[str]
    reader: MaskReader
    has_sides: bool = True
    """Whether some class keeps to one side of the images, as a left lung does."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "image" and not field.is_array

    @classmethod
    def input_settings(cls, field: TrainingField, data: DataConfig) -> DataConfig:
        """Choose `data.image.size`, unless the user set it.

        The size is the images' median size, scaled down to at most `DEFAULT_SIDE` squared pixels. That keeps enough
        detail for outlines.
        """
        if image_config(data).size:
            return data
        paths = pick_evenly(field.column, HEADERS_READ)
        size = np.median(process_files(pictures.read_shape, paths), axis=0)[1:]
        size = (size * min(DEFAULT_SIDE / math.sqrt(size.prod()), 1)).round().clip(min=1)
        return data.clone(image=image_config(data).clone(size=size.astype(int).tolist()))

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        image = next((each for each in inputs if isinstance(each, ImageEncoder)), None)
        if image is None:
            problem = f"the target `{field.name}` holds masks, but no input is an image"
            raise InputError(problem, fix="add a column with the path of each mask's image", key=KEY)
        paths = field.rows.column(field.name)

        def survey(row: int) -> tuple[Contents, DrawnOn | None, list[float]]:
            mask = MaskFile.read(paths[row], MaskSettings.of(data).mask)
            return (
                mask.contents,
                find_image(field.rows, image.name, row).infer_drawn_on(mask),
                _measure_offsets(mask),
            )

        contents, forms, offsets = zip(*process_files(survey, field.training.tolist()), strict=True)
        told = set(forms) - {None}
        config = MaskSettings.of(data).mask
        config = config.clone(drawn_on=config.drawn_on or (told.pop() if len(told) == 1 else None))
        reader = MaskReader(config=config, legend=Legend.of(contents))
        classes = list(map(reader.list_classes, contents))
        offsets_by_class = defaultdict(list)
        for own_classes, own_offsets in zip(classes, offsets, strict=True):
            for label, offset in zip(own_classes, own_offsets, strict=True):
                if label is not None:
                    offsets_by_class[label].append(offset)
        _check_class_count(field.name, len(offsets_by_class))
        check_classes(_group_by_file(field.column, classes), reader)
        _check_labels(field.name, set(offsets_by_class))
        labels = reader.listed or set(offsets_by_class)
        _check_labels(field.name, labels)
        return cls(
            name=field.name,
            image=image.name,
            height=image.height,
            width=image.width,
            labels=sort_classes(labels),
            reader=reader,
            has_sides=any(abs(np.mean(each)) > OFF_CENTRE for each in offsets_by_class.values()),
        )

    def signature(self) -> Target:
        return Target("mask", tuple(self.labels), (self.height, self.width))

    def overlay(self) -> Overlay:
        return Overlay(self.image, IGNORED)

    def treatment(self) -> str:
        classes = f"{len(self.labels)} classes ({summarise_labels(self.labels)})"
        ignored, threshold = self.reader.ignored, self.reader.config.threshold
        cut = f", cut at {threshold:g}" if threshold else ""
        ignoring = f", ignoring {summarise_labels(ignored)}" if ignored else ""
        return f"mask of `{self.image}`, {classes}{cut}{ignoring}, learnt at {self.height} x {self.width}"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        """Encode the masks at the network's size, for the loss.

        Metrics use the full-size masks instead, which they read from the files through `context["truth"]`.
        """
        paths, size, reader = rows.column(self.name), (self.height, self.width), self.reader
        codes = allocate((len(rows), *size), np.uint8)

        def decode(row: int) -> tuple[RowImage, list[str | None]]:
            """Store one row's mask in `codes`, with each pixel as an index into that file's distinct values.

            Return the row's image, and the class of each of those values.
            """
            mask, image = reader.read(paths[row]), find_image(rows, self.image, row)
            codes[row] = mask.to_positions(resize_nearest(image.align(mask, reader.config.drawn_on), size))
            return image, reader.list_classes(mask.contents)

        images, classes = zip(*process_files(decode, range(len(rows))), strict=True)
        files = _group_by_file(paths, classes)
        unseen = Counter(label for path in paths for label in files[path] if label not in self.labels)
        labels = (*self.labels, *sort_classes(unseen))
        _check_class_count(self.name, len(labels))
        check_classes(files, reader, trained=self.labels)
        tally.unseen_labels[self.name].update(unseen)
        code_of = {label: code for code, label in enumerate(labels)}
        truth = [TrueMask(path, image, reader, code_of) for path, image in zip(paths, images, strict=True)]
        for row, mask in enumerate(truth):
            codes[row] = mask.look_up_codes(classes[row])[codes[row]]
        return EncodedTarget(codes, labels, context={"truth": np.array(truth, object)})

    def decoded_bytes(self, rows: Rows) -> Array | int:
        """Estimate the memory that it takes to write each row's predicted mask, which has the size of its image."""
        if not has_file_in_every_row(rows, self.image):
            return 0
        return np.array([BYTES_PER_PIXEL * count_pixels(each) for each in rows.column(self.image)])

    def prediction_files(self, values: Array, rows: Rows) -> list[PredictionFile]:
        def file(row: int) -> PredictionFile:
            image = find_image(rows, self.image, row)
            content = as_png(
                choose_likeliest(values[row], image.size), self.labels, self.reader.legend.palette
            )
            return PredictionFile(f"{Path(image.name).stem}.png", content)

        return process_files(file, range(len(rows)))

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        masks = [each.name for each in targets if isinstance(each, MaskEncoder)]
        return build_mask_layers(
            self.image,
            inputs,
            masks,
            has_other_targets=len(masks) < len(targets),
            is_pretrained=is_pretrained,
        )

    def recipe(self) -> Recipe:
        """Return the training defaults for masks.

        Early stopping is off, since scores fluctuate until the learning rate has decayed.
        """
        return Recipe(
            largest_batch=8,
            most_epochs=100,
            augmentation={"shift": 0.1, "crop": 0.5, "flip": not self.has_sides},
            train={"patience": None},
            averages_weights=True,
        )


def _measure_offsets(mask: MaskFile) -> list[float]:
    """Measure how far right of the middle each of a mask's values lies on average, as a share of the width."""
    places, width = mask.to_positions(mask.pixels), mask.pixels.shape[1]
    across = np.broadcast_to((np.arange(width) + 0.5) / width - 0.5, places.shape)
    sums, counts = np.bincount(places.ravel(), across.ravel()), np.bincount(places.ravel())
    offsets: list[float] = (sums / counts).tolist()
    return offsets


def _group_by_file(paths: Iterable[str], classes: Iterable[list[str | None]]) -> ClassesByFile:
    return {path: set(filter(None, own)) for path, own in zip(paths, classes, strict=True)}


def _check_labels(name: str, labels: set[str]) -> None:
    _check_class_count(name, len(labels))
    if len(labels) < 2:
        problem = f"the training masks of `{name}` have fewer than two classes"
        fix = "give masks with two or more values, which the settings of `data.mask` do not ignore or join"
        raise InputError(problem, fix=fix, key=KEY)
    values = [int(label) for label in labels if not label.startswith("#")]
    if 0 < len(values) < len(labels):
        problem = f"the classes of `{name}` would be partly values and partly colours"
        raise InputError(problem, fix="spell them as the masks do", key=("data", "mask", "classes"))
    if wide := [value for value in values if not 0 <= value < 2**16]:
        problem = f"`{name}` has the value {min(wide)}, which a PNG cannot hold"
        raise InputError(problem, fix="number the classes from 0, or list it in `data.mask.ignore`", key=KEY)


def _check_class_count(name: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        problem = f"the masks of `{name}` have {classes:,} different values, and the limit is {MAX_CLASSES}"
        raise InputError(problem, fix=SHARPEN, key=KEY)
