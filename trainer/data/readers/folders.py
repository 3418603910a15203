"""A folder of images. Those in a subfolder have that subfolder's name as their label."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.data.readers.base import Request, require_fields
from trainer.data.rows import LearntRows, Rows
from trainer.tables.table import Table, line_numbers
from trainer.tables.types import IMAGE_SUFFIXES, Category, ColumnType, Image

IMAGE, LABEL = "image", "label"
CHUNK_IMAGES = 1024


@dataclass(frozen=True)
class FolderReader:
    path: Path
    """A folder, or one image."""
    data: DataConfig

    def learn(self) -> LearntRows:
        require_fields(self.data, (IMAGE, LABEL), "a folder of images")
        types: dict[str, ColumnType] = {IMAGE: Image(), LABEL: Category()}
        for name in [name for name, kind in self.data.types.items() if kind != types[name].type]:
            problem = f"in a folder of images, `{name}` is of type {types[name].type}"
            fix = "remove this, or give a table with a column of image paths"
            raise InputError(problem, fix=fix, key=("data", "types", name))
        return LearntRows(self._rows(labelled=True), types, {})

    def read(self, request: Request) -> Iterator[Rows]:
        needed = [name for name in (*request.types, *request.arrays) if name not in request.optional]
        inputs = [name for name in needed if name not in request.targets]
        kinds = [type(request.types.get(name)) for name in (*inputs, *request.targets)]
        if kinds not in ([Image], [Image, Category]):
            problem = f"a folder gives an image and its class, but the model needs {listing(needed)}"
            raise InputError(problem, fix="give data of the kind it was trained on", place=str(self.path))
        rows = self._rows(labelled=bool(request.targets))
        names = dict(zip((IMAGE, LABEL), [*inputs, *request.targets], strict=False))
        frame = rows.table.frame.select(*names).rename(names)
        table = Table(frame, rows.table.source, rows.table.lines)
        for start, chunk in zip(range(0, len(rows), CHUNK_IMAGES), table.slices(CHUNK_IMAGES), strict=True):
            ids = None if rows.ids is None else rows.ids.slice(start, CHUNK_IMAGES).rename(inputs[0])
            yield Rows(chunk, ids=ids, notes=() if start else rows.notes)

    def _rows(self, *, labelled: bool) -> Rows:
        root = self.path.absolute() if self.path.is_dir() else self.path.absolute().parent
        files = sorted(_visible_files(root)) if self.path.is_dir() else [self.path.absolute()]
        images = [file.relative_to(root) for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        labels = [normalize("NFC", image.parts[0]) if len(image.parts) > 1 else None for image in images]
        if not any(labels if labelled else images):
            problem = "no subfolder holds an image" if images else "the folder holds no images"
            fix = "put the images of each class in a subfolder named after it" if labelled else "name another"
            raise InputError(problem, fix=fix, place=str(self.path))
        for image in images:
            if (legible := os.fsencode(root / image).decode(errors="replace")) != str(root / image):
                raise InputError("the path is not in UTF-8", fix="rename the file or folder", place=legible)
        frame = pl.DataFrame(
            {IMAGE: [str(root / image) for image in images], LABEL: pl.Series(labels, dtype=pl.String)}
        )
        skipped = [file.name for file in files if file.suffix.lower() not in IMAGE_SUFFIXES]
        note = f"skipped {len(skipped):,} of the files as not images, such as {listing(skipped[:3])}"
        table = Table(frame, str(self.path), line_numbers(range(1, len(images) + 1)))
        return Rows(
            table, ids=pl.Series([image.as_posix() for image in images]), notes=[note] if skipped else []
        )


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, but not in circles. What editors and archivers hide is not data."""
    above = (*above, folder.resolve())
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:
            yield from _visible_files(entry, above)
