"""Reading images and their masks from folders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from layers.errors import InputError, counted, listing
from layers.user_code.spec import names_code
from trainer.config.data import DataConfig
from trainer.config.sources import list_source_names
from trainer.data.column_types import ColumnType, File
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import Table, as_line_numbers
from trainer.inputs.image.settings import Images, image_config
from trainer.readers.base import Reader, Request, SourceSettings, require_fields
from trainer.readers.folders.listing import CHUNK_FILES
from trainer.readers.folders.reader import FolderReader
from trainer.readers.folders.splits import describe_splits, keep_open_splits
from trainer.tasks.mask.folders.layouts import IMAGE, MASK, find_mask_folders, find_mask_layout
from trainer.tasks.mask.folders.pairs import IF_CLASSES, match_names, require_images


class MaskFolderReader(FolderReader, name="mask_folder"):
    """Reads a folder that holds a folder of images beside one of masks."""

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        if not super().suits(source, data) or not (root := Path(str(source))).is_dir():
            return False
        return bool(find_mask_folders(root) or (image_config(data).pair_folders and find_mask_layout(root)))

    def infer_settings(self) -> SourceSettings:
        is_wanted = image_config(self.data).pair_folders and not self.data.implies_target
        if not is_wanted or not (layout := find_mask_layout(self.path)):
            return super().infer_settings()
        found = {split: {field: str(path) for field, path in own.items()} for split, own in layout.items()}
        splits = keep_open_splits(found, self.data)
        reason = f"only images beside a folder of masks are used; {IF_CLASSES}"
        notes = describe_splits(self.path, splits, "images and masks, paired by name", reason)
        return SourceSettings(splits, MASK, notes)

    def list_files(self) -> list[Path]:
        """List the folder's files, without the masks."""
        is_paired = image_config(self.data).pair_folders
        masks = set(find_mask_folders(self.path.absolute())) if is_paired else set()
        return [file for file in super().list_files() if masks.isdisjoint(file.parents)]

    def read(self, request: Request) -> Iterator[Rows]:
        """Yield images paired with their masks.

        If the folder holds several splits, only one is read: test if there is one, or else validation.
        """
        fields = [*request.inputs, *request.targets]
        are_images = all(request.types.get(name) == File(type=Images.name) for name in fields)
        is_pair = are_images and len(request.inputs) == len(request.targets) == 1
        if not is_pair or not (layout := find_mask_layout(self.path)):
            yield from super().read(request)
            return
        *others, folders = layout.values()
        notes = [f"{self.path} holds splits, of which {folders[IMAGE]} is scored"] if others else []
        source = {fields[0]: str(folders[IMAGE]), fields[1]: str(folders[MASK])}
        for rows in PairedFolderReader(source, self.data).read(request):
            yield replace(rows, notes=[*notes, *rows.notes])


class PairedFolderReader(Reader[Mapping[str, str]], name="paired_folders"):
    """Reads a folder of images for each field, and pairs their files by name."""

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        is_mapping = isinstance(source, dict) and not names_code(source)
        return is_mapping and any(Path(name).is_dir() for name in list_source_names(source))

    @property
    def folders(self) -> dict[str, Path]:
        return {field: Path(name) for field, name in self.source.items()}

    @property
    def place(self) -> str:
        return ", ".join(map(str, self.folders.values()))

    def infer_settings(self) -> SourceSettings:
        return SourceSettings(target=MASK if MASK in self.source else None)

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        require_fields(self.data, list(self.folders), "the set of folders")
        for name, declared in self.data.types.items():
            if declared != Images.name:
                problem = f"`{name}` is a folder of images"
                raise InputError(problem, fix="remove this", key=("data", "types", name))
        fields = [name for name in self.folders if name not in self.data.ignore]
        table, _, notes = self._pair(fields, self.data.target)
        return LearntRows(Rows(table, notes=notes), {name: File(type=Images.name) for name in fields}, {})

    def read(self, request: Request) -> Iterator[Rows]:
        fields = [name for name in (*request.types, *request.arrays) if name not in request.optional]
        if absent := [name for name in fields if name not in self.folders]:
            problem = f"there is no folder for {listing(absent)}, only for {listing(self.folders)}"
            raise InputError(problem, fix="name the fields as in training", place=self.place)
        table, ids, notes = self._pair(fields, request.targets)
        for start, chunk in zip(range(0, len(ids), CHUNK_FILES), table.slices(CHUNK_FILES), strict=True):
            yield Rows(chunk, ids=ids.slice(start, CHUNK_FILES), notes=() if start else notes)

    def _pair(self, fields: Sequence[str], targets: Sequence[str]) -> tuple[Table, pl.Series, list[str]]:
        """Pair the folders' files by name. Returns a row for each image of the first input, their names, and notes.

        An image may lack a file for a target, but not for an input.
        """
        if not (inputs := [name for name in fields if name not in targets]):
            raise InputError("every folder is a target", fix="add a folder of images", place=self.place)
        leader = self.folders[inputs[0]]
        images = require_images(leader)
        columns, notes = {}, []
        for field in fields:
            folder = self.folders[field]
            partners = images if field == inputs[0] else match_names(images, require_images(folder))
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
        return Table(pl.DataFrame(columns), self.place, as_line_numbers(range(1, len(ids) + 1))), ids, notes
