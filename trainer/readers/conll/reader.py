"""Reading CoNLL files as a table of sentences, with the columns `tokens` and `tags`."""

import codecs
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.config.sources import list_source_names
from trainer.data.column_types import ColumnType
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import LINES_PER_FILE, Table, as_line_numbers
from trainer.readers.base import BuildsTable, Reader, Request, SourceSettings
from trainer.readers.conll.settings import ConllConfig, ConllSettings
from trainer.readers.conll.text import DOCUMENT_START, ConllFile
from trainer.readers.tables.files.compression import COMPRESSED_SUFFIXES, open_content
from trainer.readers.tables.files.header import fold_name
from trainer.readers.tables.files.opening import READING_ERRORS, describe_source, report_unreadable
from trainer.readers.tables.files.parts import detect_format, find_parts
from trainer.readers.tables.files.text_files import SAMPLE_BYTES, TextFile
from trainer.readers.tables.reader import TableReader

TOKENS, TAGS = "tokens", "tags"


class ConllReader(Reader[str | list[str]], BuildsTable, name="conll"):
    """Reads a CoNLL file, or a list or a pattern of them, with a sample for each sentence."""

    suffixes = (
        ".conll",
        ".conllu",
        ".conllx",
        ".bio",
        ".bioes",
        ".bmes",
        ".iob",
        ".iob2",
        ".testa",
        ".testb",
    )

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        paths = _list_files(source)
        return bool(paths) and all(cls._is_conll(path, data) for path in paths)

    @classmethod
    def _is_conll(cls, path: Path, data: DataConfig) -> bool:
        """Whether a file is CoNLL: by its name, by `data.conll`, or by starting with `-DOCSTART-`.

        A table stays a table, so that a tagger can predict from one. Only `.txt` and `.tsv` may name either.
        """
        suffix, is_set = _get_suffix(path), ConllSettings.of(data).conll is not None
        if suffix in cls.suffixes:
            return True
        if suffix == ".tsv":
            training = list_source_names(data.train) if data.train else []
            is_set = is_set and any(_get_suffix(Path(name)) == suffix for name in training)
        elif suffix != ".txt" and detect_format(path):
            return False
        return is_set or _starts_document(path)

    @property
    def config(self) -> ConllConfig:
        return ConllSettings.of(self.data).conll or ConllConfig()

    def infer_settings(self) -> SourceSettings:
        """Imply the target, and store that the run reads CoNLL, and in which code page, for the files that follow."""
        settings: dict[str, object] = {"conll": self.config.to_dict()}
        sources = [each for each in self.data.sources().values() if self.suits(each, self.data)]
        for path in (path for source in sources for path in _list_files(source)):
            with suppress(InputError, *READING_ERRORS):  # reading reports it
                if (file := TextFile.open(path, self.data.format.encoding)).is_guessed:
                    settings["format"] = self.data.format.clone(encoding=file.encoding)
                    return SourceSettings(target=TAGS, notes=file.notes, others=settings)
        return SourceSettings(target=TAGS, others=settings)

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        # Declared, so that tags written as integers are not taken for vectors.
        data = self.data.clone(types={TOKENS: "tokens", TAGS: "tokens"} | self.data.types)
        return TableReader(self.build_table([TOKENS, TAGS]), data).learn(known)

    def read(self, request: Request) -> Iterator[Rows]:
        return TableReader(self.build_table(request.types), self.data).read(request)

    def build_table(self, names: Collection[str]) -> Table:
        paths, frames, notes = _list_files(self.source), [], []
        lines: list[int] = []
        for index, path in enumerate(paths):
            with report_unreadable(str(path)):
                text = TextFile.open(path, self.data.format.encoding)
                file = ConllFile.parse("".join(text.read_blocks(SAMPLE_BYTES)), self.config, str(path))
            columns = {TOKENS: file.read_tokens()}
            if TAGS in map(fold_name, names):
                columns[TAGS] = file.read_tags()
            elif _get_suffix(path) not in self.suffixes and file.may_be_prose:
                raise InputError(
                    "a line here may be a whole sentence, or a token and its fields",
                    fix="put sentences in a table, as its column `tokens`; if this is CoNLL, end its name in .conll",
                    place=f"{path}:{file.lines[0]}",
                )
            frames.append(pl.DataFrame(columns, dict.fromkeys(columns, pl.List(pl.String))))
            lines += [index * LINES_PER_FILE + line for line in file.lines]
            notes += text.notes
        files = list(map(str, paths))
        return Table(pl.concat(frames), describe_source(paths), as_line_numbers(lines), files, notes)


def _list_files(source: object) -> list[Path]:
    """List the files that a path, a pattern or a list of them stands for. Any other source has none."""
    if not isinstance(source, str | list):
        return []
    try:
        paths = [part.path for name in list_source_names(source) for part in find_parts(Path(name))]
    except InputError:  # it is reported when the source is read
        return []
    return [] if any(path.is_dir() for path in paths) else list(dict.fromkeys(paths))


def _get_suffix(path: Path) -> str:
    """The suffix of a file's name in lower case, without that of its compression."""
    unpacked = Path(path.stem) if path.suffix.lower() in COMPRESSED_SUFFIXES else path
    return unpacked.suffix.lower()


def _starts_document(path: Path) -> bool:
    """Whether a file starts with the mark that opens each file of CoNLL-2003."""
    mark = DOCUMENT_START.encode()
    with suppress(InputError, *READING_ERRORS):
        if path.is_file():  # a pipe can be read only once
            with open_content(path) as (_, content):
                return content.read(len(codecs.BOM_UTF8 + mark)).startswith((mark, codecs.BOM_UTF8 + mark))
    return False
