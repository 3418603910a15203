"""The `data` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from layers.errors import InputError, Mistakes
from layers.options import Name, OneOrMore, Options, Rate
from layers.windows import Pair
from trainer.config.sources import AnySource, Source, SourceOrShare
from trainer.tables.options import TableFormat


class SplitConfig(Options):
    """How validation rows are taken from the training file. By default at random, class by class."""

    group: Name | None = None
    """A column whose groups are never divided between splits. It is not an input."""
    time: Name | None = None
    """A date or number column: the latest rows are held out."""
    seed: NonNegativeInt = 0
    """Apart from `train.seed`, so that runs with different seeds are scored on the same rows."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cut the rows into this many parts and hold out one, in place of a share. `sweep.folds` sets this."""
    fold: NonNegativeInt = 0
    """Which part to hold out."""

    @model_validator(mode="after")
    def _group_or_time(self) -> Self:
        if self.group and self.time:
            raise InputError("a split cannot go by both `group` and `time`", fix="keep one", key=("time",))
        if self.fold >= (self.folds or 1):
            raise InputError(
                f"there is no fold {self.fold}", fix="count from 0, below `folds`", key=("fold",)
            )
        return self


MAX_SIDE = 4096


class ImageConfig(Options):
    size: Pair | None = None
    """The height and width to scale to. By default 64, or the images' own size if it is one and smaller."""
    channels: Literal[1, 3] | None = None
    """By default 3, or 1 if the training images are grey."""

    @field_validator("size")
    @classmethod
    def _within_limit(cls, size: list[int] | None) -> list[int] | None:
        if size and max(size) > MAX_SIDE:
            raise ValueError(f"use at most {MAX_SIDE}")
        return size


class AugmentConfig(Options):
    """Random changes to training batches."""

    flip: bool = False
    """Mirror half of the images from left to right."""
    shift: Annotated[float, Field(ge=0, le=MAX_SIDE)] = 0
    """Move each image by up to this many pixels each way. Below 1, it is a share of the image's size."""
    unknown: Rate = 0.0
    """The share of tokens to replace by the unknown one."""


class SequenceConfig(Options):
    """How a long table, with a row for each step, falls into samples."""

    id: Name
    """The column that tells which sample a row belongs to."""
    order: Name | None = None
    """A number or date column that orders a sample's rows. By default they keep the file's order."""


class StreamConfig(Options):
    dim: PositiveInt
    """The length of a sample."""
    format: Literal["dense", "sparse"] = "dense"
    """A list of values, or `index:value` pairs."""
    alias: Name | None = None
    """The stream's name in the file, if that is another."""


class DataConfig(Options):
    train: Source | None = None
    """The rows to learn from. A path is relative to the file that names it."""
    validation: SourceOrShare = 0.1
    """The rows that choose the best epoch: a file, or a share of `train`. With 0, the last epoch is kept."""
    test: Source | None = None
    """Rows that are scored once, at the end."""
    target: OneOrMore[Name] = []
    """What to predict. Every other field is an input."""
    ignore: OneOrMore[Name] = []
    """Fields to leave out."""
    types: dict[Name, Literal["number", "category", "date", "text", "tokens", "image"]] = {}
    """The type of a column, in place of the inferred one."""
    id: Name | None = None
    """A column that predictions carry and the network never sees."""
    column_order: Literal["name", "file"] | None = None
    """Within `numbers` and `categories`. By name, unless the network has a `reshape` or a `split`."""
    split: SplitConfig = SplitConfig()
    format: TableFormat = TableFormat()
    image: ImageConfig = ImageConfig()
    augment: AugmentConfig | None = None
    """By default none, or what suits the data if the network is the default one too."""
    sequence: SequenceConfig | None = None
    streams: dict[Name, StreamConfig] = {}
    """The streams of a file in CNTK's text format."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        mistakes = Mistakes()
        if len(set(self.target)) < len(self.target):
            raise InputError("a target is named twice", fix="name each once", key=("target",))
        for key, name in self.named_columns():
            with mistakes.gather(*key):
                if key[0] in ("ignore", "id") and name in self.target:
                    raise InputError(f"`{name}` is also a target", fix=f"take it out of `data.{key[0]}`")
        mistakes.raise_any()
        return self

    def named_columns(self) -> list[tuple[tuple[str | int, ...], str]]:
        """Every setting that names a column, by its key within this section."""
        named: list[tuple[tuple[str | int, ...], str | None]] = [
            *((("target", index), name) for index, name in enumerate(self.target)),
            *((("ignore", index), name) for index, name in enumerate(self.ignore)),
            *((("types", name), name) for name in self.types),
            (("id",), self.id),
            (("split", "group"), self.split.group),
            (("split", "time"), self.split.time),
            (("sequence", "id"), self.sequence.id if self.sequence else None),
            (("sequence", "order"), self.sequence.order if self.sequence else None),
        ]
        return [(key, name) for key, name in named if name is not None]

    def sources(self) -> dict[str, AnySource]:
        """The splits that have a source of their own."""
        given = {"train": self.train, "validation": self.validation, "test": self.test}
        return {split: source for split, source in given.items() if isinstance(source, str | list | dict)}
