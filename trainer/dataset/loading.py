"""Loading the splits of a run, and the data that its model meets later."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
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
from trainer.dataset.large.source import LargeSource
from trainer.dataset.sampler import ROWS, Sampler, choose_sampler, sampler_for
from trainer.readers.in_memory import Readable
from trainer.readers.sources import require_files
from trainer.readers.tables.source_columns import is_table

LOADERS: "Registry[DatasetLoader]" = Registry(
    "sampler", "trainer/dataset/row_loader.py", "trainer/tasks/*/loader.py"
)


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    splits: dict[str, Split]
    """The splits by name: `train`, usually `validation`, and perhaps `test`."""
    split_reason: str | None
    """How the validation rows were chosen, if they come from the training file."""
    notes: list[str]
    """What the user should know before trusting the scores."""
    summary: str | None = None
    """What was inferred about the data as a whole, such as its frequency."""
    is_split_at_random: bool = False
    """Whether the validation rows are random rows or groups of the training file, and not its latest ones."""
    large: LargeSource | None = None
    """The whole table, if the splits have only a sample of it."""
    all_training_rows: Split | None = None
    """Stands in for the large table's cached rows, such as those with further inputs."""

    @property
    def training(self) -> Split:
        """All the samples to be trained on. Those of a large table lie on disk, and are encoded at the first call."""
        if self.large is None or not self.large.is_needed:
            return self.splits["train"]
        return self.all_training_rows or self.large.cached.split

    @property
    def sampler(self) -> Sampler:
        """The sampler of `training`."""
        sample = self.splits["train"]
        if self.large is None or self.training is sample:
            return sampler_for(sample)
        return self.large.make_sampler(self.training, sample)

    def list_notes(self) -> list[str]:
        cached = self.large.cached.notes if self.large and self.large.is_needed else []
        return [*self.notes, *(f"train data: {note}" for note in cached)]

    @cached_property
    def digest(self) -> str:
        """A hash of the encoded training and validation data. A small file that is saved again keeps it."""
        digest = hashlib.sha256("".join(self.large.sampling.digests if self.large else ()).encode())
        for split in [split for name, split in self.splits.items() if name != "test"]:
            for piece in sampler_for(split).list_stored_values():
                digest.update(piece.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class RecordLayout:
    """The fields that a model expects in each input record, and how records are grouped into samples."""

    types: Mapping[str, ColumnType | None]
    """The type of each field, or None for an array, which no cell of a table could hold."""
    optional: Collection[str] = ()
    sample_ids: Sequence[str] = ()
    """The fields that tell the samples apart, if a sample has several records."""
    added_records: int = 0
    """How many records the loader makes up for each sample, such as the steps of a horizon."""


class DatasetLoader(ABC):
    """Reads sources for one sampler. Passing `of=` to a subclass registers it.

    Training and scoring use splits, which the sampler cuts into samples. Predicting and exporting use `Rows` with a
    whole sample in each row, which both `Encoding.encode` and an exported model's ports can read.
    """

    def __init_subclass__(cls, of: type[Sampler], **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        LOADERS.add(of.name, cls)

    def __init__(self, data: DataConfig) -> None:
        self.data = data

    @abstractmethod
    def record_layout(self, encoding: Encoding) -> RecordLayout:
        """Describe the fields that a record sent to a server must have for `read_input_rows`."""

    @abstractmethod
    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset:
        """Read and split the run's data, and fit an encoding unless an `earlier` one is given.

        With `new_targets`, the earlier encoding's inputs are kept and the targets are fitted again.
        """

    @abstractmethod
    def read_labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        """Read a source with its targets as a split to be scored."""

    @abstractmethod
    def read_input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        """Read the samples to be predicted, in chunks, with the `ids` that their predictions will carry."""

    def arrange_predictions(self, predictions: pl.DataFrame, rows: Rows, start: int) -> pl.DataFrame:
        """Lay predictions out for the user. They arrive with a row for each sample of `rows`, from `start` on."""
        return predictions

    def arrange_scored_predictions(
        self, predictions: pl.DataFrame, split: Split, indices: Indices, source: Readable
    ) -> pl.DataFrame:
        """Lay out the predictions for `indices` of a scored split, with columns that find each sample in `source`."""
        return predictions

    @abstractmethod
    def read_labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        """Read a source with its targets as rows, on which to score an exported model."""

    @abstractmethod
    def read_training_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        """Read the run's training rows, and its validation rows if they come from the training file."""

    def check_sentinels(self, rows: Rows, encoding: Encoding) -> None:
        """Reject placeholders such as -999 among the targets, unless `data.stray_targets` is `keep`."""
        if self.data.stray_targets == "keep":
            return
        mistakes = Mistakes()
        for encoder in encoding.targets:
            with mistakes.gather():
                encoder.check_sentinels(rows, self.data.format)
        mistakes.raise_any()


def loader_for(data: DataConfig) -> DatasetLoader:
    """The loader for the sampler that suits `data`. A sampler with no loader of its own gets the row loader."""
    return LOADERS.get(choose_sampler(data).name, LOADERS[ROWS])(data)


def load_dataset(data: DataConfig, encoding: Encoding | None = None, *, new_targets: bool = False) -> Dataset:
    """Read, split and encode a run's data.

    With the `encoding` of an earlier run nothing is fitted, unless `new_targets` has the targets fitted again.
    """
    _require_sources(data)
    if encoding is not None and encoding.sampler != choose_sampler(data).name:
        problem = f"the checkpoint was trained on {encoding.sampler}, and this data gives {choose_sampler(data).name}"
        raise InputError(problem, fix="use the same `data` settings as it did", key=("train", "init_from"))
    return loader_for(data).load(encoding, new_targets=new_targets)


def collect_notes(tallies: dict[str, Tally]) -> list[str]:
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
    if data.where and not is_table(data.sources()["train"], data):
        raise InputError(
            "only the rows of a table can meet a condition", fix="remove this", key=("data", "where")
        )
