"""The `data` section."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    model_validator,
)

from layers.discovery import Registry
from layers.errors import InputError, Key, Mistake, Mistakes, suggestion
from layers.extensions import ExtensibleOptions, Extension
from layers.kinds.pretrained.card import ModelSource
from layers.options import DEFINES_PROBLEM, AlsoWritten, Mark, Name, OneOrMore, Options
from layers.user_code.spec import Code
from trainer.config.sources import AnySource, Source, SourceOrShare
from trainer.config.table_format import TableFormat
from trainer.data.column_types import list_column_types

SETTINGS_FILES = (
    "trainer/inputs/*/settings.py",
    "trainer/readers/*/settings.py",
    "trainer/tasks/*/settings.py",
)

NAMES_COLUMN = Mark("it names a column, or a list of them, which the data must have")
IMPLIES_TARGET = Mark("once it is set, there is something to learn without `data.target`")
MOVES_INPUT = Mark("the augmentation changes where things are in a sample, or how large they are")


class SplitConfig(Options):
    """How validation rows are taken from the training file."""

    type: Literal["auto", "random"] = "auto"
    """How to split when neither `group` nor `time` is set.

    `auto` keeps repeating identifiers and repeated rows together, and holds out the latest rows of a table in time
    order. `random` draws rows class by class, whatever they hold.
    """
    group: Annotated[Name | None, NAMES_COLUMN] = None
    """A column whose groups are never divided between splits. It is not an input."""
    time: Annotated[Name | None, NAMES_COLUMN] = None
    """A date or number column: the latest rows are held out."""
    keep_together: OneOrMore[Name] | None = None
    """Fields whose equal values keep rows in one split, when neither `group` nor `time` is set.

    By default, the pictures, sounds, long texts and arrays that repeat. For running text, `[]` lets repeated lines
    go to different splits.
    """
    seed: NonNegativeInt = 0
    """The seed of the split. It is separate from `train.seed`, so that runs of any seed are scored on the same rows."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cut the rows into this many parts and hold out one, in place of a share. `sweep.folds` sets this."""
    fold: NonNegativeInt = 0
    """Which of the `folds` to hold out, counting from 0."""

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.group and self.time:
            raise InputError("a split cannot go by both `group` and `time`", fix="keep one", key=("time",))
        if self.fold >= (self.folds or 1):
            raise InputError(
                f"there is no fold {self.fold}", fix="count from 0, below `folds`", key=("fold",)
            )
        return self


def _expand_split_type(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


SplitOrType = Annotated[
    SplitConfig, BeforeValidator(_expand_split_type), AlsoWritten(lambda full: full["properties"]["type"])
]

FieldType = Annotated[str, AlsoWritten(lambda _: {"enum": list_column_types()})]
"""A value of `data.types`. Tasks and input kinds can add types, so it is checked only when the data is loaded."""


def _stringify_names(names: object) -> object:
    """Turn label names such as `1` and `true`, which YAML reads as a number and a boolean, back into text."""

    def to_text(name: object) -> object:
        return str(name).lower() if isinstance(name, int | float) else name

    if isinstance(names, dict):
        return {str(number): to_text(name) for number, name in names.items()}
    return list(map(to_text, names)) if isinstance(names, list) else names


LabelNames = Annotated[
    Annotated[list[Name], Field(min_length=1)] | dict[Annotated[str, Field(pattern="^-?[0-9]+$")], Name],
    BeforeValidator(_stringify_names),
]

LONGEST_SHIFT = 4096


class OwnAugmentation(Code):
    """A function, a callable or a module that changes an input's tensor. Keys other than these are its arguments."""

    supplied_by_position = 1

    input: OneOrMore[Name] = []
    """The inputs or columns to change, each in a call of its own. By default the only input, or the only one that
    does not hold categories or tokens."""
    per_sample: bool = False
    """Call it for each sample, without the batch axis. That suits a transform that draws once for all it is given."""


class AugmentConfig(ExtensibleOptions):
    """Random changes to training batches. Input kinds add their own."""

    extensions: ClassVar = Registry("augmentation", *SETTINGS_FILES)

    shift: Annotated[float, Field(ge=0, le=LONGEST_SHIFT), MOVES_INPUT] = 0
    """Move each picture or sound by up to this many pixels or samples. A value below 1 is a share of its size."""
    mixup: NonNegativeFloat = 0.0
    """Blend pairs of samples and their targets, in shares drawn from Beta(mixup, mixup). 0.2 is usual."""
    own: OneOrMore[OwnAugmentation] = []
    """Augmentations of your own. They run in this order, after the built-in ones and before `mixup`."""


class AugmentExtension(Extension, section=AugmentConfig):
    """The base class for adding keys to `data.augment`. An input encoder applies them in its `augmentation`."""


class PreparedFor(Options):
    source: ModelSource
    whole: bool = False
    """Keep the edges of an image, which the model's own preprocessing may crop."""


class SequenceConfig(Options):
    """How the rows of a long table, one for each step, are grouped into samples."""

    id: Annotated[Name, NAMES_COLUMN, DEFINES_PROBLEM]
    """The column that tells which sample a row belongs to."""
    order: Annotated[Name | None, NAMES_COLUMN] = None
    """A number or date column that orders a sample's rows. By default they keep the file's order."""
    per_step: OneOrMore[Name] = []
    """Targets to predict at each step, even though they vary within so few samples that it looks like a mistake."""
    look_ahead: bool = False
    """Whether the default network may read later steps to answer for an earlier one."""


Steps = Annotated[int, Field(ge=1, le=100_000)]
OTHER_ROLES = ("ignore", "id", "weight", "combine")
"""The built-in settings whose columns cannot also be targets. The same goes for columns that an extension names."""


def has_wildcards(name: str) -> bool:
    return "*" in name or "?" in name


def matches_pattern(name: str, pattern: str) -> bool:
    """Whether a column's name fits a pattern in any letter case. `*` stands for any characters, and `?` for one."""
    return bool(
        re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name, re.IGNORECASE)
    )


class DataConfig(ExtensibleOptions):
    """Where the data is and how to read it. Tasks, input kinds and readers add keys of their own."""

    extensions: ClassVar = Registry("setting", *SETTINGS_FILES)

    train: Source | None = None
    """The rows to learn from. A path is relative to the file that names it."""
    validation: SourceOrShare = 0.1
    """The rows that choose the best epoch: a file, or a share of `train`. With 0, the last epoch is kept."""
    test: Source | None = None
    """Rows that are scored once, at the end."""
    where: Name | None = None
    """An SQL condition, such as `year >= 2020`. Only the rows of `train` that meet it are read."""
    cells_in_memory: Annotated[int, Field(ge=1000)] | None = 32_000_000
    """A table with more cells is learnt from a cache on disk, and scored on a sample. `null` holds any in memory."""
    limit: Annotated[int, Field(ge=2)] | None = None
    """Learn from only this many of the training rows, drawn by `split.seed`. The validation rows stay the same."""
    target: Annotated[OneOrMore[Name], NAMES_COLUMN, DEFINES_PROBLEM] = []
    """What to predict. Every other field is an input."""
    ignore: Annotated[OneOrMore[Name], NAMES_COLUMN] = []
    """Fields to leave out."""
    types: dict[Name, FieldType] = {}
    """The type of a field, in place of the inferred one."""
    units: dict[Name, Literal["character", "word"]] = {}
    """How to split a text: into characters, or into what spaces part. It keeps its case. A target is a sequence."""
    labels: dict[Name, LabelNames] = {}
    """Names for a target's integer labels: a list that counts from 0, or a mapping from each integer."""
    combine: dict[Name, Annotated[OneOrMore[Name], Field(min_length=1)]] = {}
    """Fields made of several columns, which are named or matched by patterns such as `Class*`."""
    weight: Annotated[Name | None, NAMES_COLUMN, DEFINES_PROBLEM] = None
    """A column that says how much each row counts in the loss and the scores. It is not an input."""
    scaling: Literal["robust", "standard"] = "robust"
    """How numbers are scaled: `robust` by quartiles, with outliers softly clipped; `standard` by mean and deviation."""
    partly_labelled: Annotated[Literal["keep", "drop"], DEFINES_PROBLEM] = "keep"
    """What to do with a sequence whose target is blank at some steps: learn from its other steps, or leave it out."""
    stray_targets: Literal["refuse", "keep"] = "refuse"
    """What to do if a number target has a value far from all others, such as -200: stop, or learn it like the rest."""
    id: Annotated[Name | None, NAMES_COLUMN] = None
    """A column that predictions carry and the network never sees."""
    column_order: Literal["name", "file"] | None = None
    """Whether a table's columns enter the network sorted by `name` or in `file` order.

    By default `name`, unless the network has a `reshape` or `split` layer.
    """
    shared_vocabulary: list[Annotated[list[Name], Field(min_length=2)]] = []
    """Groups of text fields that get one vocabulary. Fields that share an embedding are added automatically."""
    prepared_for: dict[Name, PreparedFor] = {}
    """The fields that `pretrained` layers read, each with its model. A run fills this in from its network."""
    split: SplitOrType = SplitConfig()
    format: TableFormat = TableFormat()
    augment: AugmentConfig | None = None
    """Random changes to training batches.

    By default none, unless the default network is used and some suit the data.
    """
    sequence: SequenceConfig | None = None

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        mistakes = Mistakes()
        if len(set(self.target)) < len(self.target):
            raise InputError("a target is named twice", fix="name each once", key=("target",))
        for key, name in self.named_columns():
            with mistakes.gather(*key):
                if name in self.target and key[0] in (*OTHER_ROLES, *self.extensions):
                    raise InputError(f"`{name}` is also a target", fix=f"take it out of `data.{key[0]}`")
        knows_targets = self.target or self.implies_target  # a folder's target comes later
        for name in self.labels:
            if knows_targets and name not in self.target:
                fix = suggestion(name, self.target) if self.target else "remove this"
                mistakes.append(Mistake(f"`{name}` is not a target", fix, ("labels", name)))
        if self.combine and self.sequence:
            problem = "the columns of a long table cannot be combined"
            mistakes.append(Mistake(problem, "remove this, and list several targets", ("combine",)))
        mistakes.raise_any()
        return self

    @model_validator(mode="after")
    def _check_extensions(self) -> Self:
        mistakes = Mistakes()
        for extension in self.extension_classes():
            assert issubclass(extension, DataExtension)
            with mistakes.gather():
                extension.of(self).check(self)
        mistakes.raise_any()
        return self

    def check_no_row_settings(self, section: str) -> None:
        """Reject the settings that need one sample in each row, for a `section` that cuts samples in another way."""
        are_set = {
            "sequence": self.sequence,
            "combine": self.combine,
            "weight": self.weight,
            "id": self.id,
            "split.group": self.split.group,
            "split.time": self.split.time,
            "split.type": self.split.type != "auto",
            "augment.mixup": self.augment and self.augment.mixup,
        } | self.marked(IMPLIES_TARGET)
        Mistakes(
            Mistake(
                f"`data.{key}` does not go with `data.{section}`", "remove one of them", tuple(key.split("."))
            )
            for key, is_set in are_set.items()
            if is_set and key != section
        ).raise_any()

    @property
    def implies_target(self) -> bool:
        """Whether a setting such as `reconstruct` or `next_token` defines what to learn, so `target` is not needed."""
        return any(self.marked(IMPLIES_TARGET).values())

    @property
    def declared_types(self) -> dict[str, str]:
        """The type of each field for which the settings give or imply one."""
        return dict.fromkeys(self.units, "text") | self.types

    def label_names(self, target: str) -> dict[str, str]:
        """The names that `data.labels` gives to a target's classes, keyed by each integer as text."""
        names = self.labels.get(target, {})
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(int(number)): name for number, name in pairs}

    def named_columns(self) -> list[tuple[Key, str]]:
        """Every column that a setting names, with the setting's key within this section."""
        named: list[tuple[Key, str]] = []
        for dotted, value in self.marked(NAMES_COLUMN).items():
            key = tuple(dotted.split("."))
            if isinstance(value, list):
                named += [((*key, index), name) for index, name in enumerate(value)]
            elif value is not None:
                named.append((key, value))
        named += [(("types", name), name) for name in self.types]
        named += [(("units", name), name) for name in self.units]
        for group, names in enumerate(self.shared_vocabulary):
            named += [(("shared_vocabulary", group, index), name) for index, name in enumerate(names)]
        parts = [
            (("combine", field, index), name)
            for field, names in self.combine.items()
            for index, name in enumerate(names)
            if not has_wildcards(name)
        ]
        return [*((key, name) for key, name in named if name not in self.combine), *parts]

    def sources(self) -> dict[str, AnySource]:
        """The source of each split that has one of its own, by the split's name."""
        given = {"train": self.train, "validation": self.validation, "test": self.test}
        return {split: source for split, source in given.items() if isinstance(source, str | list | dict)}


class DataExtension(Extension, section=DataConfig):
    """The base class for adding keys to `data`. Usually a subclass adds one key, which holds a section of its own."""

    def check(self, data: DataConfig) -> None:
        """Raise `InputError` if this extension conflicts with the rest of `data`. Its `key` is relative to `data`."""
