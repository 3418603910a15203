"""A folder for each field, such as images and their masks, whose files are paired by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import polars as pl

from layers.errors import InputError, counted, listing
from trainer.config.data import DataConfig
from trainer.data.column_types import IMAGE_SUFFIXES, ColumnType, Image
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import Table, line_numbers
from trainer.readers.base import Request, require_fields
from trainer.readers.folders.listing import require_utf8, visible_files

CHUNK_FILES = 1024
IF_CLASSES = "if the folders are classes, set `data.image.pair_folders=false`"

FilesByName = dict[str, Path]


@dataclass(frozen=True)
class PairedFolderReader:
    folders: Mapping[str, Path]
    """By field."""
    data: DataConfig

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.folders.values()))

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        require_fields(self.data, list(self.folders), "the set of folders")
        for name, declared in self.data.types.items():
            if declared != "image":
                problem = f"`{name}` is a folder of images"
                raise InputError(problem, fix="remove this", key=("data", "types", name))
        fields = [name for name in self.folders if name not in self.data.ignore]
        table, _, notes = self._pair(fields, self.data.target)
        return LearntRows(Rows(table, notes=notes), {name: Image() for name in fields}, {})

    def read(self, request: Request) -> Iterator[Rows]:
        fields = [name for name in (*request.types, *request.arrays) if name not in request.optional]
        if absent := [name for name in fields if name not in self.folders]:
            problem = f"there is no folder for {listing(absent)}, only for {listing(self.folders)}"
            raise InputError(problem, fix="name the fields as in training", place=self.name)
        table, ids, notes = self._pair(fields, request.targets)
        for start, chunk in zip(range(0, len(ids), CHUNK_FILES), table.slices(CHUNK_FILES), strict=True):
            yield Rows(chunk, ids=ids.slice(start, CHUNK_FILES), notes=() if start else notes)

    def _pair(self, fields: Sequence[str], targets: Sequence[str]) -> tuple[Table, pl.Series, list[str]]:
        """A row for each image of the first input, those images' names, and notes. One may lack a target."""
        if not (inputs := [name for name in fields if name not in targets]):
            raise InputError("every folder is a target", fix="add a folder of images", place=self.name)
        leader = self.folders[inputs[0]]
        images = _require_images(leader)
        columns, notes = {}, []
        for field in fields:
            folder = self.folders[field]
            partners = images if field == inputs[0] else match_names(images, _require_images(folder))
            if strays := [path for name, path in partners.items() if name not in images]:
                problem = (
                    f"{counted(len(strays), 'file')} in {folder} cannot be paired with one in {leader}, "
                    f"such as {strays[0].name}"
                )
                fix = f"give the files of a pair the same name; {IF_CLASSES}"
                raise InputError(problem, fix=fix)
            if lone := [path.name for name, path in images.items() if name not in partners]:
                problem = (
                    f"{folder} has no file for {counted(len(lone), 'image')}, such as {listing(lone[:3])}"
                )
                if field not in targets:
                    raise InputError(problem, fix="give every image its partner, under the same name")
                notes.append(problem)
            columns[field] = [str(partners[name]) if name in partners else None for name in images]
        ids = pl.Series(
            inputs[0], [path.relative_to(leader.absolute()).as_posix() for path in images.values()]
        )
        return Table(pl.DataFrame(columns), self.name, line_numbers(range(1, len(ids) + 1))), ids, notes


def list_images(folder: Path) -> list[Path]:
    return sorted(file for file in visible_files(folder.absolute()) if file.suffix.lower() in IMAGE_SUFFIXES)


def name_of(file: Path, folder: Path) -> str:
    """What pairs a file: its path below the folder, without the suffix."""
    return normalize("NFC", file.relative_to(folder.absolute()).with_suffix("").as_posix())


def _require_images(folder: Path) -> FilesByName:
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
    """The partners under the names of their images. One that has no image keeps its own.

    If no names are equal, the words that all the names of a folder share do not count.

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
