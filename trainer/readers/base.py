"""What every reader offers: it turns a source, such as a file or a folder, into rows."""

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

READERS: "Registry[Reader[Any]]" = Registry(
    "reader", "trainer/readers/*/reader.py", "trainer/tasks/*/*/reader.py"
)


@dataclass(frozen=True)
class Request:
    """The fields to read from a source other than the training one."""

    types: Mapping[str, ColumnType]
    """The columns, each with the type that training learnt."""
    arrays: Collection[str] = ()
    optional: Collection[str] = ()
    targets: Sequence[str] = ()
    """Which of the fields are targets."""
    stepwise: Collection[str] = ()
    """Which of the columns of a long table have a value for each step."""

    @property
    def inputs(self) -> list[str]:
        """The fields that must be there, apart from the targets."""
        return [name for name in (*self.types, *self.arrays) if name not in (*self.optional, *self.targets)]


@dataclass(frozen=True)
class SourceSettings:
    """What a training source says about settings that the user may have left open."""

    splits: Mapping[str, AnySource] = field(default_factory=dict)
    """Sources for `data.train`, `data.validation` and `data.test`, if it holds splits."""
    target: str | None = None
    notes: Sequence[str] = ()
    """What it was taken for, for the user to read."""


S = TypeVar("S")


@dataclass(frozen=True)
class Reader(ABC, Generic[S]):
    """Reads one source. Passing `name=` to a subclass registers it. A source that none suits is read as a table."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """How the names of its files end, in lower case."""

    source: S
    """As the settings give it, such as a path."""
    data: DataConfig

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name = name
            READERS.add(name, cls)

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        """Whether this reader takes the source. By default, whether it is one file with one of the `suffixes`."""
        return isinstance(source, str) and source.lower().endswith(cls.suffixes) and Path(source).is_file()

    @property
    def place(self) -> str:
        """What messages call the source."""
        return str(self.source)

    def infer_settings(self) -> SourceSettings:
        return SourceSettings()

    @abstractmethod
    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        """Read everything, inferring the types that are neither in the config nor `known` from an earlier run."""

    @abstractmethod
    def read(self, request: Request) -> Iterator[Rows]:
        """Yield the requested fields in order, in chunks of bounded size where the format allows."""


def require_fields(data: DataConfig, found: Sequence[str], source: str) -> None:
    """Check each field that the config names."""
    mistakes = Mistakes()
    for key, name in data.named_columns():
        with mistakes.gather("data", *key):
            if name not in found:
                raise InputError(
                    f"{source} has no field `{name}`; it has {listing(found)}", fix=suggestion(name, found)
                )
    mistakes.raise_any()
