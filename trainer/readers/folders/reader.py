"""Reading a folder of files of one medium, such as images. Each file's label is the name of its subfolder."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.data.column_types import Category, ColumnType, File
from trainer.data.media import MEDIA, Medium, list_media_suffixes
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import Table, as_line_numbers
from trainer.inputs.image.settings import image_config
from trainer.readers.base import Reader, Request, SourceSettings, require_fields
from trainer.readers.folders.listing import CHUNK_FILES, list_visible_files, require_utf8
from trainer.readers.folders.splits import describe_splits, find_split_folders, keep_open_splits
from trainer.readers.tables.files.parts import detect_format, is_pattern, is_table_folder

LABEL = "label"


class FolderReader(Reader[str], name="folder"):
    """Reads a folder of media files, or one such file.

    The fields are `label` and the medium's name, such as `image`.
    """

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        if not isinstance(source, str) or is_pattern(path := Path(source)) or is_table_folder(path):
            return False
        return path.is_dir() or source.lower().endswith(list_media_suffixes())

    @property
    def path(self) -> Path:
        return Path(self.source)

    def infer_settings(self) -> SourceSettings:
        target = LABEL if self.path.is_dir() else None
        splits = keep_open_splits(
            {split: str(path) for split, path in self._find_splits().items()}, self.data
        )
        if not splits:
            return SourceSettings(target=target)
        reason = "a split is a folder of class folders, such as `val` or `test`, that no setting replaces"
        return SourceSettings(splits, target, describe_splits(self.path, splits, "splits", reason))

    def _find_splits(self) -> dict[str, Path]:
        return find_split_folders(self.path) if image_config(self.data).split_folders else {}

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        medium = self._choose_medium()
        field = medium.name
        require_fields(self.data, (field, LABEL), f"a folder of {medium.plural}")
        types: dict[str, ColumnType] = {field: File(type=field), LABEL: Category()}
        for name, declared in self.data.types.items():
            if declared != types[name].type:
                problem = f"in a folder of {medium.plural}, `{name}` is of type {types[name].type}"
                fix = f"remove this, or give a table with a column of {field} paths"
                raise InputError(problem, fix=fix, key=("data", "types", name))
        is_labelled = bool(self.data.target) or not self.data.implies_target
        left_out = {} if is_labelled else {LABEL: f"it is the name of the {field}'s folder"}
        return LearntRows(self._list_rows(medium, labelled=is_labelled), types, left_out)

    def _choose_medium(self) -> type[Medium]:
        """Choose the medium that `data.types` names, or else the medium with the most files in the folder."""
        names = [file.name for file in self.list_files()]
        if names and all(detect_format(Path(name)) for name in names):
            fix = f"name its files by a pattern, such as `{self.path / '*'}{Path(names[0]).suffix}`"
            raise InputError("the folder holds tables, and not only Parquet parts", fix=fix, place=self.place)
        declared = [medium for medium in MEDIA.values() if medium.name in self.data.types]
        return max(declared or MEDIA.values(), key=lambda each: (sum(map(each.matches, names)), each.name))

    def list_files(self) -> list[Path]:
        root = self.path.absolute()
        return sorted(list_visible_files(root)) if root.is_dir() else [root]

    def read(self, request: Request) -> Iterator[Rows]:
        inputs = request.inputs
        first, *others = [request.types.get(name) for name in (*inputs, *request.targets)]
        if not isinstance(first, File) or [type(each) for each in others] not in ([], [Category]):
            needed, fix = [*inputs, *request.targets], "give data of the kind it was trained on"
            if all(each == first for each in others) and isinstance(first, File):
                folders = ", ".join(f"{name}: FOLDER" for name in needed)
                fix = f"give a folder for each, as in `{{{folders}}}`, or a table of paths"
            problem = (
                f"a folder gives an image or a clip and its class, but the model needs {listing(needed)}"
            )
            raise InputError(problem, fix=fix, place=self.place)
        medium = MEDIA[first.type]
        rows = (
            self._list_rows_to_score(medium) if request.targets else self._list_rows(medium, labelled=False)
        )
        names = dict(zip((medium.name, LABEL), [*inputs, *request.targets], strict=False))
        frame = rows.table.frame.select(*names).rename(names)
        table = Table(frame, rows.table.source, rows.table.lines)
        for start, chunk in zip(range(0, len(rows), CHUNK_FILES), table.slices(CHUNK_FILES), strict=True):
            ids = None if rows.ids is None else rows.ids.slice(start, CHUNK_FILES).rename(inputs[0])
            yield Rows(chunk, ids=ids, notes=() if start else rows.notes)

    def _list_rows_to_score(self, medium: type[Medium]) -> Rows:
        """List the labelled files. If the folder holds splits, take `test`, or else `validation`, or else `train`."""
        if not (splits := self._find_splits()):
            return self._list_rows(medium, labelled=True)
        *_, folder = splits.values()
        rows = type(self)(str(folder), self.data)._list_rows(medium, labelled=True)
        return replace(
            rows, notes=[f"{self.path} holds splits, of which `{folder.name}` is scored", *rows.notes]
        )

    def _list_rows(self, medium: type[Medium], *, labelled: bool) -> Rows:
        root = self.path.absolute() if self.path.is_dir() else self.path.absolute().parent
        files = self.list_files()
        paths = [file.relative_to(root) for file in files if medium.matches(file.name)]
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
                medium.name: [str(root / path) for path in paths],
                LABEL: pl.Series(labels, dtype=pl.String),
            }
        )
        skipped = [file.name for file in files if not medium.matches(file.name)]
        note = f"skipped {len(skipped):,} of the files as not {medium.plural}, such as {listing(skipped[:3])}"
        table = Table(frame, str(self.path), as_line_numbers(range(1, len(paths) + 1)))
        return Rows(
            table, ids=pl.Series([path.as_posix() for path in paths]), notes=[note] if skipped else []
        )
