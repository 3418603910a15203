"""A folder of images. Those in a subfolder have its name as their label, unless the subfolders are splits."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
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
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


@dataclass(frozen=True)
class FolderReader:
    path: Path
    """A folder, or one image."""
    data: DataConfig

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        require_fields(self.data, (IMAGE, LABEL), "a folder of images")
        types: dict[str, ColumnType] = {IMAGE: Image(), LABEL: Category()}
        for name, declared in self.data.types.items():
            if declared != types[name].type:
                problem = f"in a folder of images, `{name}` is of type {types[name].type}"
                fix = "remove this, or give a table with a column of image paths"
                raise InputError(problem, fix=fix, key=("data", "types", name))
        is_labelled = bool(self.data.target) or not self.data.reconstruct
        left_out = {} if is_labelled else {LABEL: "it is the name of the image's folder"}
        return LearntRows(self._rows(labelled=is_labelled), types, left_out)

    def read(self, request: Request) -> Iterator[Rows]:
        needed = [name for name in (*request.types, *request.arrays) if name not in request.optional]
        inputs = [name for name in needed if name not in request.targets]
        kinds = [type(request.types.get(name)) for name in (*inputs, *request.targets)]
        if kinds not in ([Image], [Image, Category]):
            problem = f"a folder gives an image and its class, but the model needs {listing(needed)}"
            raise InputError(problem, fix="give data of the kind it was trained on", place=str(self.path))
        rows = self._rows_to_score() if request.targets else self._rows(labelled=False)
        names = dict(zip((IMAGE, LABEL), [*inputs, *request.targets], strict=False))
        frame = rows.table.frame.select(*names).rename(names)
        table = Table(frame, rows.table.source, rows.table.lines)
        for start, chunk in zip(range(0, len(rows), CHUNK_IMAGES), table.slices(CHUNK_IMAGES), strict=True):
            ids = None if rows.ids is None else rows.ids.slice(start, CHUNK_IMAGES).rename(inputs[0])
            yield Rows(chunk, ids=ids, notes=() if start else rows.notes)

    def _rows_to_score(self) -> Rows:
        """Of a folder of splits, the one that is furthest from training is scored."""
        if not self.data.image.split_folders or not (splits := split_folders(self.path)):
            return self._rows(labelled=True)
        *_, folder = splits.values()
        rows = replace(self, path=folder)._rows(labelled=True)
        return replace(
            rows, notes=[f"{self.path} holds splits, of which `{folder.name}` is scored", *rows.notes]
        )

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


def with_split_folders(data: DataConfig) -> DataConfig:
    """Where `data.train` is a folder of splits, name its folders. Splits that `data` sets itself stay."""
    if not isinstance(data.train, str) or not data.image.split_folders:
        return data
    splits = split_folders(Path(data.train))
    if data.validation != DataConfig().validation or data.split.folds:
        splits.pop("validation", None)
    if data.test is not None:
        splits.pop("test", None)
    return data.clone(**{split: str(folder) for split, folder in splits.items()}) if splits else data


def split_folder_notes(given: DataConfig) -> list[str]:
    """What `with_split_folders` makes of these settings, for the user to read."""
    if (found := with_split_folders(given)).train == given.train:
        return []
    root = Path(str(given.train))
    used = {
        Path(source).name: split
        for split, source in found.sources().items()
        if isinstance(source, str) and Path(source).parent == root
    }
    notes = [f"{root.name} holds splits: " + ", ".join(f"`{name}` is `data.{used[name]}`" for name in used)]
    if unused := [name for name in _subfolders(root) if name not in used]:
        reason = "a split is a folder of class folders, such as `val` or `test`, that no setting replaces"
        notes.append(f"{listing(unused)} in {root.name} left out: {reason}")
    return notes


def split_folders(root: Path) -> dict[str, Path]:
    """The labelled splits in a folder of images, in the order of `SPLIT_NAMES`; none if it holds classes."""
    folders = _subfolders(root) if root.is_dir() else {}
    named = {
        split: found
        for split, names in SPLIT_NAMES.items()
        if (found := [folder for name, folder in folders.items() if name.casefold() in names])
    }
    if "train" not in named:
        return {}
    classes = _subfolders(named["train"][0]).keys()
    has_others = sum(map(len, named.values())) < len(folders)
    if has_others and not (
        classes and len(named) > 1
    ):  # a class may be called `train`, beside `bus` and `car`
        return {}
    for split, found in named.items():
        if len(found) > 1:
            problem = f"{listing(folder.name for folder in found)} could each be the {split} split"
            fix = "name the folders under `data.train`, `data.validation` and `data.test`"
            raise InputError(problem, fix=fix, place=str(root))
    return {
        split: folder
        for split, (folder,) in named.items()
        if split == "train" or classes & _subfolders(folder).keys()
    }


def _subfolders(folder: Path) -> dict[str, Path]:
    """The subfolders that have an image somewhere below them, by name."""
    return {
        normalize("NFC", entry.name): entry
        for entry in sorted(_visible_entries(folder))
        if entry.is_dir() and any(file.suffix.lower() in IMAGE_SUFFIXES for file in _visible_files(entry))
    }


def _visible_entries(folder: Path) -> Iterator[Path]:
    """What editors and archivers hide is not data."""
    return (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, but not in circles."""
    above = (*above, folder.resolve())
    for entry in _visible_entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:
            yield from _visible_files(entry, above)
