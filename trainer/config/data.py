"""The `data` section."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from layers.errors import InputError, Mistake, Mistakes, suggestion
from layers.kinds.pretrained.card import ModelSource
from layers.options import AlsoWritten, Name, OneOrMore, Options, Rate
from layers.windows import Pair
from trainer.config.sources import AnySource, Source, SourceOrShare
from trainer.config.table_format import TableFormat
from trainer.data.column_types import COLUMN_TYPES
from trainer.tasks.mask.settings import MaskConfig


class SplitConfig(Options):
    """How validation rows are taken from the training file."""

    type: Literal["auto", "random"] = "auto"
    """Without `group` or `time`. `auto` keeps repeating identifiers and repeated rows together, and holds out the
    latest rows of a table in time order. `random` draws rows class by class, whatever they hold."""
    group: Name | None = None
    """A column whose groups are never divided between splits. It is not an input."""
    time: Name | None = None
    """A date or number column: the latest rows are held out."""
    keep_together: OneOrMore[Name] | None = None
    """Without `group` or `time`: rows that share a value in one of these fields stay in one split. By default, the
    pictures, sounds, long texts and arrays that repeat. For running text, `[]` lets repeated lines fall apart."""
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


def _named_split(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


SplitOrType = Annotated[
    SplitConfig, BeforeValidator(_named_split), AlsoWritten(lambda full: full["properties"]["type"])
]

FieldType = Annotated[str, AlsoWritten(lambda _: {"enum": list(COLUMN_TYPES)})]
"""Tasks and input kinds can add their own, so it is checked with the data."""


def _names_as_text(names: object) -> object:
    """YAML reads the names `1` and `true` as other things than text."""

    def text(name: object) -> object:
        return str(name).lower() if isinstance(name, int | float) else name

    if isinstance(names, dict):
        return {str(number): text(name) for number, name in names.items()}
    return list(map(text, names)) if isinstance(names, list) else names


LabelNames = Annotated[
    Annotated[list[Name], Field(min_length=1)] | dict[Annotated[str, Field(pattern="^-?[0-9]+$")], Name],
    BeforeValidator(_names_as_text),
]

MAX_SIDE = 4096
DEFAULT_SIDE = 64


class ImageConfig(Options):
    size: Pair | None = None
    """The height and width to scale to. By default 64 (128 for masks), or the images' own size if it is smaller."""
    channels: Literal[1, 3] | None = None
    """By default 3, or 1 if the training images are grey."""
    split_folders: bool = True
    """Whether subfolders such as `train` and `val` are splits. Otherwise they are classes."""
    pair_folders: bool = True
    """Whether subfolders such as `images` and `masks` are paired by file name. Otherwise they are classes."""
    shadow: bool = True
    """Whether the light parts of a transparent picture cast a shadow. Without one, white vanishes on the ground."""

    @field_validator("size")
    @classmethod
    def _within_limit(cls, size: list[int] | None) -> list[int] | None:
        if size and max(size) > MAX_SIDE:
            raise ValueError(f"use at most {MAX_SIDE}")
        return size


class AudioConfig(Options):
    rate: Annotated[int, Field(ge=100, le=384_000)] | None = None
    """The samples in a second to resample to. By default 16,000, or the training clips' highest if that is less."""
    seconds: Annotated[float, Field(ge=0.01, le=60)] | None = None
    """The length to pad or cut every clip to. By default what holds 95% of the training clips, but at most 10."""


class AugmentConfig(Options):
    """Random changes to training batches."""

    flip: bool = False
    """Mirror half of the images from left to right."""
    shift: Annotated[float, Field(ge=0, le=MAX_SIDE)] = 0
    """Move each image or audio clip by up to this many pixels or samples. Below 1, it is a share of its size."""
    crop: Annotated[float, Field(gt=0, le=1)] = 1
    """Enlarge a random part of each image, which has at least this share of its area. 1 keeps it whole."""
    erase: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of images in which a random rectangle is painted over."""
    time_mask: Rate = 0.0
    """Silence a random stretch of each audio clip, of up to this share of its length."""
    frequency_mask: Rate = 0.0
    """Filter a random band out of each audio clip, of up to this share of the mel scale."""
    unknown: Rate = 0.0
    """The share of tokens to replace by the unknown one."""
    mixup: NonNegativeFloat = 0.0
    """Blend pairs of samples and their targets, in shares drawn from Beta(mixup, mixup). 0.2 is usual."""


class PreparedFor(Options):
    source: ModelSource
    whole: bool = False
    """Keep the edges of an image, which the model's own preprocessing may crop."""


class SequenceConfig(Options):
    """How a long table, with a row for each step, falls into samples."""

    defines_problem: ClassVar = ("id",)

    id: Name
    """The column that tells which sample a row belongs to."""
    order: Name | None = None
    """A number or date column that orders a sample's rows. By default they keep the file's order."""
    per_step: OneOrMore[Name] = []
    """Targets that have a value for each step, though they change within only a few samples."""
    look_ahead: bool = False
    """Whether the default network may read later steps to answer for an earlier one."""


Steps = Annotated[int, Field(ge=1, le=100_000)]


class ForecastConfig(Options):
    """How a table with a row for each step of each series is cut into windows."""

    defines_problem: ClassVar = ("time", "horizon", "id", "season", "stride", "gaps")

    time: Name
    """The column of dates or step numbers."""
    horizon: Steps
    """How many steps to forecast."""
    id: Name | None = None
    """The column that tells the series apart, if there are several."""
    known: OneOrMore[Name] = []
    """Columns whose values are known over the horizon, such as a planned price. Others are read up to the origin."""
    history: Steps | None = None
    """How many steps the network looks back. By default seven horizons or seasons, if the series are that long."""
    season: Steps | None = None
    """The steps in a cycle, for the baseline and `mase`. By default it follows from the frequency."""
    stride: Steps | None = None
    """The steps between the origins of scored forecasts. By default the horizon."""
    gaps: Literal["missing", "zero"] | None = None
    """What a step without a row means. By default `missing`, but a table that seems to leave out zeros must say."""
    cut: Literal["shared", "own"] | None = None
    """Where validation begins: at one time for all series, or at each one's own end. By default `shared`, unless
    each series counts its own steps from 0 or 1."""


class NextTokenConfig(Options):
    """How running text is cut into samples."""

    defines_problem: ClassVar = ("unit",)

    unit: Literal["character", "word"] = "character"
    context: Steps | None = None
    """The tokens in a sample. By default 64 characters or 32 words."""


class StreamConfig(Options):
    dim: PositiveInt
    """The length of a sample."""
    format: Literal["dense", "sparse"] = "dense"
    """A list of values, or `index:value` pairs."""
    alias: Name | None = None
    """The stream's name in the file, if that is another."""


OTHER_ROLES = ("ignore", "id", "weight", "combine", "forecast")
"""The settings whose columns cannot be targets."""


def has_wildcards(name: str) -> bool:
    return "*" in name or "?" in name


class DataConfig(Options):
    defines_problem: ClassVar = ("target", "weight", "reconstruct", "partly_labelled")
    """The settings that decide what a score measures. A section of `data` may list its own. They cannot be swept."""

    train: Source | None = None
    """The rows to learn from. A path is relative to the file that names it."""
    validation: SourceOrShare = 0.1
    """The rows that choose the best epoch: a file, or a share of `train`. With 0, the last epoch is kept."""
    test: Source | None = None
    """Rows that are scored once, at the end."""
    limit: Annotated[int, Field(ge=2)] | None = None
    """Learn from only this many of the training rows, drawn by `split.seed`. The validation rows stay the same."""
    target: OneOrMore[Name] = []
    """What to predict. Every other field is an input."""
    ignore: OneOrMore[Name] = []
    """Fields to leave out."""
    types: dict[Name, FieldType] = {}
    """The type of a field, in place of the inferred one."""
    labels: dict[Name, LabelNames] = {}
    """Names for a target's integer labels: a list that counts from 0, or a mapping from each integer."""
    combine: dict[Name, Annotated[OneOrMore[Name], Field(min_length=1)]] = {}
    """Fields made of several columns, which are named or matched by patterns such as `Class*`."""
    weight: Name | None = None
    """A column that says how much each row counts in the loss and the scores. It is not an input."""
    reconstruct: bool = False
    """Learn the input itself, as the target `reconstruction`. No other target is needed."""
    scaling: Literal["robust", "standard"] = "robust"
    """Scale numbers by their quartiles and bound them smoothly, or by their mean and deviation."""
    partly_labelled: Literal["keep", "drop"] = "keep"
    """For a sequence whose target is blank at some steps: learn from its other steps, or leave it out."""
    stray_targets: Literal["refuse", "keep"] = "refuse"
    """For a number target with a value far from all the others, such as -200: stop, or learn it like the rest."""
    id: Name | None = None
    """A column that predictions carry and the network never sees."""
    column_order: Literal["name", "file"] | None = None
    """Within `numbers` and `categories`. By name, unless the network has a `reshape` or a `split`."""
    shared_vocabulary: list[Annotated[list[Name], Field(min_length=2)]] = []
    """Groups of text fields that get one vocabulary. Fields that share an embedding are added by themselves."""
    prepared_for: dict[Name, PreparedFor] = {}
    """The fields that `pretrained` layers read, each with its model. A run fills this in from its network."""
    split: SplitOrType = SplitConfig()
    format: TableFormat = TableFormat()
    image: ImageConfig = ImageConfig()
    audio: AudioConfig = AudioConfig()
    mask: MaskConfig = MaskConfig()
    augment: AugmentConfig | None = None
    """By default none, or what suits the data if the network is the default one too."""
    sequence: SequenceConfig | None = None
    forecast: ForecastConfig | None = None
    next_token: NextTokenConfig | None = None
    streams: dict[Name, StreamConfig] = {}
    """The streams of a file in CNTK's text format."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        mistakes = Mistakes()
        if len(set(self.target)) < len(self.target):
            raise InputError("a target is named twice", fix="name each once", key=("target",))
        for key, name in self.named_columns():
            with mistakes.gather(*key):
                if key[0] in OTHER_ROLES and name in self.target:
                    raise InputError(f"`{name}` is also a target", fix=f"take it out of `data.{key[0]}`")
        for name in self.labels:
            if name not in self.target and (
                self.target or self.implies_target
            ):  # a folder's target comes later
                fix = suggestion(name, self.target) if self.target else "remove this"
                mistakes.append(Mistake(f"`{name}` is not a target", fix, ("labels", name)))
        if self.combine and self.sequence:
            problem = "the columns of a long table cannot be combined"
            mistakes.append(Mistake(problem, "remove this, and list several targets", ("combine",)))
        mistakes.raise_any()
        return self

    @model_validator(mode="after")
    def _one_way_to_cut_samples(self) -> Self:
        way = "forecast" if self.forecast else "next_token" if self.next_token else None
        for_rows = {
            ("next_token",): self.forecast and self.next_token,
            ("sequence",): self.sequence,
            ("reconstruct",): self.reconstruct,
            ("combine",): self.combine,
            ("weight",): self.weight,
            ("id",): self.id,
            ("split", "group"): self.split.group,
            ("split", "time"): self.split.time,
            ("split", "type"): self.split.type != "auto",
            ("augment", "mixup"): self.augment and self.augment.mixup,
        }
        Mistakes(
            Mistake(f"`data.{'.'.join(key)}` does not go with `data.{way}`", "remove one of them", key)
            for key, is_set in for_rows.items()
            if way and is_set
        ).raise_any()
        return self

    @property
    def implies_target(self) -> bool:
        """Whether there is something to learn without `target`."""
        return self.reconstruct or self.next_token is not None

    def label_names(self, target: str) -> dict[str, str]:
        """The names that `labels` gives, each by its integer."""
        names = self.labels.get(target, {})
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(int(number)): name for number, name in pairs}

    def named_columns(self) -> list[tuple[tuple[str | int, ...], str]]:
        """Every setting that names a column, by its key within this section."""
        named: list[tuple[tuple[str | int, ...], str | None]] = [
            *((("target", index), name) for index, name in enumerate(self.target)),
            *((("ignore", index), name) for index, name in enumerate(self.ignore)),
            *((("types", name), name) for name in self.types),
            *(
                (("combine", field, index), name)
                for field, names in self.combine.items()
                for index, name in enumerate(names)
                if not has_wildcards(name)
            ),
            *(
                (("shared_vocabulary", group, index), name)
                for group, names in enumerate(self.shared_vocabulary)
                for index, name in enumerate(names)
            ),
            (("id",), self.id),
            (("weight",), self.weight),
            (("split", "group"), self.split.group),
            (("split", "time"), self.split.time),
            (("sequence", "id"), self.sequence.id if self.sequence else None),
            (("sequence", "order"), self.sequence.order if self.sequence else None),
            (("forecast", "id"), self.forecast.id if self.forecast else None),
            (("forecast", "time"), self.forecast.time if self.forecast else None),
            *(
                (("forecast", "known", index), name)
                for index, name in enumerate(self.forecast.known if self.forecast else [])
            ),
        ]
        return [
            (key, name)
            for key, name in named
            if name is not None and (key[0] == "combine" or name not in self.combine)
        ]

    def sources(self) -> dict[str, AnySource]:
        """The splits that have a source of their own."""
        given = {"train": self.train, "validation": self.validation, "test": self.test}
        return {split: source for split, source in given.items() if isinstance(source, str | list | dict)}
