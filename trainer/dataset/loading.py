"""Loading the splits of a run, and the data that its model meets later."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from layers.discovery import Registry
from layers.errors import InputError, Mistakes
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType
from trainer.data.rows import Indices, Rows, Split
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import ROWS, Sampler, choose_sampler, sampler_for
from trainer.readers.in_memory import Readable
from trainer.readers.sources import require_files

LOADERS: "Registry[DatasetLoader]" = Registry(
    "sampler", "trainer/dataset/row_loader.py", "trainer/tasks/*/loader.py"
)


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    splits: dict[str, Split]
    """`train`, and as a rule `validation` and perhaps `test`."""
    split_reason: str | None
    """How the validation rows were chosen, if they come from the training file."""
    notes: list[str]
    """What the user should know before trusting the scores."""
    summary: str | None = None
    """What was inferred about the data as a whole, such as its frequency."""

    @property
    def sampler(self) -> Sampler:
        """Of the training samples."""
        return sampler_for(self.splits["train"])

    @cached_property
    def digest(self) -> str:
        """Changes when what is trained or validated on does, but not when a file is only saved anew."""
        digest = hashlib.sha256()
        for split in [split for name, split in self.splits.items() if name != "test"]:
            for piece in sampler_for(split).stored_values():
                digest.update(piece.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class RecordLayout:
    """The fields of a model's records, and how those records fall into samples."""

    types: Mapping[str, ColumnType | None]
    """`None` stands for an array, which no cell of a table could hold."""
    optional: Collection[str] = ()
    sample_id: str | None = None
    """The field that tells the samples apart, if a sample has several records."""
    added_records: int = 0
    """How many records the loader makes up for each sample, such as the steps of a horizon."""


class DatasetLoader(ABC):
    """Reads sources for one sampler. Passing `of=` to a subclass registers it.

    Training and scoring take splits, which the sampler cuts. Predicting and exporting take `Rows` with a whole sample
    in each, which `Encoding.encode` and an exported model's ports can both read.
    """

    def __init_subclass__(cls, of: type[Sampler], **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        LOADERS.add(of.name, cls)

    def __init__(self, data: DataConfig) -> None:
        self.data = data

    @abstractmethod
    def record_layout(self, encoding: Encoding) -> RecordLayout:
        """What `input_rows` needs of the records that are sent to a server."""

    @abstractmethod
    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset: ...

    @abstractmethod
    def labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        """Samples to be scored."""

    @abstractmethod
    def input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        """Samples to be predicted, in chunks, with the `ids` that their predictions are to carry."""

    def arranged(self, predictions: pl.DataFrame, rows: Rows, start: int) -> pl.DataFrame:
        """As users get them. They come with a row for each of the `input_rows` from `start` on."""
        return predictions

    def arranged_with_truth(
        self, predictions: pl.DataFrame, split: Split, indices: Indices, source: Readable
    ) -> pl.DataFrame:
        """The same for those samples of a split that was read from `source`, with what names each."""
        return predictions

    @abstractmethod
    def labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        """Samples on which to score an exported model."""

    @abstractmethod
    def own_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        """Training and validation samples from the training file, for an exported model."""

    def refuse_marks(self, rows: Rows, encoding: Encoding) -> None:
        if self.data.stray_targets == "keep":
            return
        mistakes = Mistakes()
        for encoder in encoding.targets:
            with mistakes.gather():
                encoder.refuse_marks(rows, self.data.format)
        mistakes.raise_any()


def loader_for(data: DataConfig) -> DatasetLoader:
    """A sampler without a loader of its own gets a sample from each row."""
    return LOADERS.get(choose_sampler(data).name, LOADERS[ROWS])(data)


def load_dataset(data: DataConfig, encoding: Encoding | None = None, *, new_targets: bool = False) -> Dataset:
    """With the `encoding` of an earlier run nothing is fitted, or with `new_targets` only the targets are."""
    _require_sources(data)
    if encoding is not None and encoding.sampler != choose_sampler(data).name:
        problem = f"the checkpoint was trained on {encoding.sampler}, and this data gives {choose_sampler(data).name}"
        raise InputError(problem, fix="use the same `data` settings as it did", key=("train", "init_from"))
    return loader_for(data).load(encoding, new_targets=new_targets)


def split_notes(tallies: dict[str, Tally]) -> list[str]:
    return [f"{split} data: {note}" for split, tally in tallies.items() for note in tally.notes()]


def _require_sources(data: DataConfig) -> None:
    mistakes = Mistakes()
    for split, source in data.sources().items():
        with mistakes.gather("data", split):
            require_files(source)
    with mistakes.gather("data"):
        if data.train is None:
            raise InputError("`data.train` is missing", fix="name the file to learn from")
    mistakes.raise_any()
