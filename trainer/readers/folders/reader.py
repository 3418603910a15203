"""A folder of images or audio. A file has the name of its subfolder as its label, unless those are splits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.config.sources import AnySource, source_names
from trainer.data.column_types import AUDIO_SUFFIXES, IMAGE_SUFFIXES, Audio, Category, ColumnType, Image
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import Table, line_numbers
from trainer.readers.base import Request, require_fields
from trainer.readers.folders.listing import SPLIT_NAMES, require_utf8, visible_entries, visible_files
from trainer.tasks.mask.folders.layouts import IMAGE, MASK, find_mask_folders, find_mask_layout
from trainer.tasks.mask.folders.pairs import CHUNK_FILES, IF_CLASSES, PairedFolderReader

LABEL = "label"


@dataclass(frozen=True)
class Medium:
    """A kind of file that a folder can hold. Its field is named after its column type."""

    column: Image | Audio
    suffixes: tuple[str, ...]
    singular: str
    plural: str

    def holds(self, file: Path) -> bool:
        return file.suffix.lower() in self.suffixes


MEDIA = (
    Medium(Image(), IMAGE_SUFFIXES, "an image", "images"),
    Medium(Audio(), AUDIO_SUFFIXES, "an audio file", "audio files"),
)


@dataclass(frozen=True)
class FolderReader:
    path: Path
    """A folder, or one file."""
    data: DataConfig

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        medium = self._medium_to_learn()
        field = medium.column.type
        require_fields(self.data, (field, LABEL), f"a folder of {medium.plural}")
        types: dict[str, ColumnType] = {field: medium.column, LABEL: Category()}
        for name, declared in self.data.types.items():
            if declared != types[name].type:
                problem = f"in a folder of {medium.plural}, `{name}` is of type {types[name].type}"
                fix = f"remove this, or give a table with a column of {field} paths"
                raise InputError(problem, fix=fix, key=("data", "types", name))
        is_labelled = bool(self.data.target) or not self.data.reconstruct
        left_out = {} if is_labelled else {LABEL: f"it is the name of the {field}'s folder"}
        return LearntRows(self._rows(medium, labelled=is_labelled), types, left_out)

    def _medium_to_learn(self) -> Medium:
        """The one that `data.types` names, or else the one with the most files."""
        files = self._files()
        declared = [medium for medium in MEDIA if medium.column.type in self.data.types]
        return max(declared or MEDIA, key=lambda medium: sum(map(medium.holds, files)))

    def _files(self) -> list[Path]:
        """Without the masks that lie beside images."""
        root = self.path.absolute()
        if not root.is_dir():
            return [root]
        masks = set(find_mask_folders(root)) if self.data.image.pair_folders else set()
        return sorted(file for file in visible_files(root) if masks.isdisjoint(file.parents))

    def read(self, request: Request) -> Iterator[Rows]:
        needed = [name for name in (*request.types, *request.arrays) if name not in request.optional]
        inputs = [name for name in needed if name not in request.targets]
        kinds = [type(request.types.get(name)) for name in (*inputs, *request.targets)]
        medium = next((each for each in MEDIA if kinds[:1] == [type(each.column)]), None)
        if kinds == [Image, Image] and len(inputs) == 1:
            yield from self._read_pairs(request, inputs[0], request.targets[0])
            return
        if medium is None or kinds[1:] not in ([], [Category]):
            problem = (
                f"a folder gives an image or a clip and its class, but the model needs {listing(needed)}"
            )
            raise InputError(problem, fix="give data of the kind it was trained on", place=str(self.path))
        rows = self._rows_to_score(medium) if request.targets else self._rows(medium, labelled=False)
        names = dict(zip((medium.column.type, LABEL), [*inputs, *request.targets], strict=False))
        frame = rows.table.frame.select(*names).rename(names)
        table = Table(frame, rows.table.source, rows.table.lines)
        for start, chunk in zip(range(0, len(rows), CHUNK_FILES), table.slices(CHUNK_FILES), strict=True):
            ids = None if rows.ids is None else rows.ids.slice(start, CHUNK_FILES).rename(inputs[0])
            yield Rows(chunk, ids=ids, notes=() if start else rows.notes)

    def _read_pairs(self, request: Request, image: str, mask: str) -> Iterator[Rows]:
        """Of a folder of splits, the one that is furthest from training is scored."""
        if not (layout := find_mask_layout(self.path)):
            fix = f"give both folders, as in `{{{image}: FOLDER, {mask}: FOLDER}}`, or a table of paths"
            raise InputError(
                "there is no folder of images beside one of masks", fix=fix, place=str(self.path)
            )
        *others, folders = layout.values()
        notes = [f"{self.path} holds splits, of which {folders[IMAGE]} is scored"] if others else []
        reader = PairedFolderReader({image: folders[IMAGE], mask: folders[MASK]}, self.data)
        for rows in reader.read(request):
            yield replace(rows, notes=[*notes, *rows.notes])

    def _rows_to_score(self, medium: Medium) -> Rows:
        """Of a folder of splits, the one that is furthest from training is scored."""
        if not self.data.image.split_folders or not (splits := split_folders(self.path)):
            return self._rows(medium, labelled=True)
        *_, folder = splits.values()
        rows = replace(self, path=folder)._rows(medium, labelled=True)
        return replace(
            rows, notes=[f"{self.path} holds splits, of which `{folder.name}` is scored", *rows.notes]
        )

    def _rows(self, medium: Medium, *, labelled: bool) -> Rows:
        root = self.path.absolute() if self.path.is_dir() else self.path.absolute().parent
        files = self._files()
        paths = [file.relative_to(root) for file in files if medium.holds(file)]
        labels = [normalize("NFC", path.parts[0]) if len(path.parts) > 1 else None for path in paths]
        if not any(labels if labelled else paths):
            problem = (
                f"no subfolder holds {medium.singular}" if paths else f"the folder holds no {medium.plural}"
            )
            fix = f"put the {medium.plural} of each class in a subfolder named after it"
            raise InputError(problem, fix=fix if labelled else "name another", place=str(self.path))
        require_utf8(root / path for path in paths)
        frame = pl.DataFrame(
            {
                medium.column.type: [str(root / path) for path in paths],
                LABEL: pl.Series(labels, dtype=pl.String),
            }
        )
        skipped = [file.name for file in files if not medium.holds(file)]
        note = f"skipped {len(skipped):,} of the files as not {medium.plural}, such as {listing(skipped[:3])}"
        table = Table(frame, str(self.path), line_numbers(range(1, len(paths) + 1)))
        return Rows(
            table, ids=pl.Series([path.as_posix() for path in paths]), notes=[note] if skipped else []
        )


def with_split_folders(data: DataConfig) -> DataConfig:
    """Where `data.train` holds splits, or images beside masks, name its folders. Splits that are set stay."""
    if not isinstance(data.train, str):
        return data
    splits = _named_sources(Path(data.train), data)
    if data.validation != DataConfig().validation or data.split.folds:
        splits.pop("validation", None)
    if data.test is not None:
        splits.pop("test", None)
    return data.clone(**splits) if splits else data


def _named_sources(root: Path, data: DataConfig) -> dict[str, AnySource]:
    if data.image.pair_folders and not data.reconstruct and (layout := find_mask_layout(root)):
        return {split: {field: str(path) for field, path in own.items()} for split, own in layout.items()}
    splits = split_folders(root) if data.image.split_folders else {}
    return {split: str(folder) for split, folder in splits.items()}


def split_folder_notes(given: DataConfig) -> list[str]:
    """What `with_split_folders` makes of these settings, for the user to read."""
    if (found := with_split_folders(given)).train == given.train:
        return []
    root = Path(str(given.train))
    used = {
        split: [Path(name).relative_to(root) for name in source_names(source)]
        for split, source in found.sources().items()
        if source != given.sources().get(split)
    }
    roles = ", ".join(
        " with ".join(f"`{path.as_posix()}`" for path in paths) + f" is `data.{split}`"
        for split, paths in used.items()
    )
    if isinstance(found.train, dict):
        note = f"{root.name} holds images and masks, paired by name: {roles}"
        reason = f"only images beside a folder of masks are used; {IF_CLASSES}"
    else:
        note = f"{root.name} holds splits: {roles}"
        reason = "a split is a folder of class folders, such as `val` or `test`, that no setting replaces"
    entered = {normalize("NFC", path.parts[0]) for paths in used.values() for path in paths}
    unused = [name for name in _subfolders(root) if name not in entered]
    return [note, f"{listing(unused)} in {root.name} left out: {reason}"] if unused else [note]


def split_folders(root: Path) -> dict[str, Path]:
    """The labelled splits in a folder, in the order of `SPLIT_NAMES`; none if it holds classes."""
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
    # A class may be called `train`, beside `bus` and `car`.
    if has_others and not (classes and len(named) > 1):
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
    """The subfolders that have an image or a clip somewhere below them, by name."""
    return {
        normalize("NFC", entry.name): entry
        for entry in sorted(visible_entries(folder))
        if entry.is_dir() and any(medium.holds(file) for file in visible_files(entry) for medium in MEDIA)
    }
