"""The base class of readers, which turn a source, such as a file or a folder, into rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from layers.discovery import Registry
from layers.errors import InputError, Mistakes, listing, suggestion
from trainer.config.data import DataConfig
from trainer.config.sources import AnySource
from trainer.data.column_types import ColumnType
from trainer.data.rows import LearntRows, Rows
from trainer.data.table import Table

READERS: "Registry[Reader[Any]]" = Registry(
    "reader", "trainer/readers/*/reader.py", "trainer/tasks/*/*/reader.py"
)


@dataclass(frozen=True)
class Request:
    """The fields to read from a source, once their types have been learnt."""

    types: Mapping[str, ColumnType]
    """The columns to read, each with the type that training learnt."""
    arrays: Collection[str] = ()
    """The fields to read as arrays."""
    optional: Collection[str] = ()
    """The fields that the source may lack."""
    targets: Sequence[str] = ()
    """The requested fields that are targets."""
    stepwise: Collection[str] = ()
    """The columns of a long table that have a value for each step."""
    is_training: bool = False
    """Whether the source is `data.train`, read once more, so that `data.where` applies."""
    may_sample: bool = False
    """Whether a random sample will do, if the source has over `data.cells_in_memory`."""

    @property
    def inputs(self) -> list[str]:
        """The requested fields that are neither optional nor targets."""
        return [name for name in (*self.types, *self.arrays) if name not in (*self.optional, *self.targets)]


@dataclass(frozen=True)
class SourceSettings:
    """The splits and target that a training source's layout implies. They apply where the user has set none."""

    splits: Mapping[str, AnySource] = field(default_factory=dict)
    """Sources for `data.train`, `data.validation` and `data.test`, if the training source holds splits."""
    target: str | None = None
    """The field to predict if the settings name none."""
    notes: Sequence[str] = ()
    """Lines that tell the user how the source was interpreted."""
    others: Mapping[str, object] = field(default_factory=dict)
    """Further keys of `data` for the run to store, so that later files are read alike without the training source."""


S = TypeVar("S")


@dataclass(frozen=True)
class Reader(ABC, Generic[S]):
    """Reads one source.

    Passing `name=` to a subclass registers it. A source that suits no reader is read as a table.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings, in lower case, of the file names that this reader takes."""

    source: S
    """The source as the settings give it, such as a path."""
    data: DataConfig

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name = name
            READERS.add(name, cls)

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        """Whether this reader can read `source`. By default, that is one file whose name ends in one of `suffixes`."""
        return isinstance(source, str) and source.lower().endswith(cls.suffixes) and Path(source).is_file()

    @property
    def place(self) -> str:
        """The name of the source in messages."""
        return str(self.source)

    def infer_settings(self) -> SourceSettings:
        """Suggest the splits and the target that the source's layout implies. By default there are none."""
        return SourceSettings()

    @abstractmethod
    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        """Read the whole training source, inferring each column type that is neither declared nor in `known`.

        `known` holds the types that an earlier run learnt.
        """

    @abstractmethod
    def read(self, request: Request) -> Iterator[Rows]:
        """Yield the requested fields in order, in chunks of bounded size where the format allows."""


class BuildsTable(ABC):
    """The ability of a reader to give its source as a table, from which `--keep` can copy columns."""

    @abstractmethod
    def build_table(self, names: Collection[str]) -> Table:
        """Read the whole source as unconverted columns. Those not among `names` may be left out."""


def require_fields(data: DataConfig, found: Sequence[str], source: str) -> None:
    """Raise `InputError` for each field that the `data` section names and that is not among those `found`."""
    mistakes = Mistakes()
    for key, name in data.named_columns():
        with mistakes.gather("data", *key):
            if name not in found:
                raise InputError(
                    f"{source} has no field `{name}`; it has {listing(found)}", fix=suggestion(name, found)
                )
    mistakes.raise_any()
