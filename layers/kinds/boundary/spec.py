"""Where values enter and leave the network, and what the ones that leave are trained towards."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic import ValidatorFunctionWrapHandler as Handler

from layers.base import Layer, Param
from layers.errors import InputError, listing, suggestion
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node, Target
from layers.kinds.activation.spec import Activation, Softmax
from layers.kinds.dense.spec import Dense
from layers.kinds.standardize.spec import Standardize
from layers.options import AlsoWritten, Name, OneOrMore, Options, Rate
from layers.shapes import Shape, feature_count

if TYPE_CHECKING:
    from layers.wiring import Site


class Input(Layer, kind="input"):
    """A value that the caller feeds. Each field of the data is an input already, under its own name.

    Declare one to give a field a binding id, or to check a network without data.
    """

    arity = (0, 0)

    id: NonNegativeInt | None = None
    """A number by which callers may feed this input."""
    shape: OneOrMore[PositiveInt | None] | None = Field(default=None, min_length=1)
    """The shape of one sample; `null` first marks a varying length. By default the field's."""
    levels: OneOrMore[PositiveInt] | None = Field(default=None, min_length=1)
    """For integer codes, how many each column has, with 0 for the unknown one. By default the field's."""
    standardize: bool | None = None
    """Follow the input with a `standardize` layer, as numeric fields of the data are by default."""
    aligned_with: Name | None = None
    """Another ragged input whose lengths this one shares."""

    @field_validator("shape")
    @classmethod
    def _ragged_first(cls, shape: list[int | None] | None) -> list[int | None] | None:
        if shape is not None and (None in shape[1:] or (shape[0] is None and len(shape) > 2)):
            raise ValueError("write a sequence of varying length as `[null, features]`")
        return shape

    def output_shape(self) -> Shape:
        shape = tuple(self.shape or ())
        if shape == (None,) and self.levels is None:
            raise InputError("its steps have no size", fix="write `[null, features]`, or give `levels`")
        if self.levels is not None and (len(shape) > 1 or len(self.levels) != (shape[0] or 1)):
            raise InputError("`levels` does not fit `shape`", fix="give one count for each column of codes")
        return shape

    def place(self, site: "Site", *sources: Node) -> Node:
        fields = site.draft.inputs
        if site.name not in fields and len(fields) == 1 and self.name == self.type_name:
            return site.read(next(iter(fields)))
        field = fields.get(site.name, self)
        if field.shape is None or (site.draft.targets and site.name not in fields):
            fix = f"name it after one of {listing(fields)}" if fields else "give it a `shape`"
            raise InputError("the data has no such field", fix=fix, key=("name",))
        if self.shape not in (None, field.shape):
            raise InputError(
                f"the data has the shape {tuple(field.shape)}", fix="remove `shape`", key=("shape",)
            )
        for option in ("levels", "aligned_with") if site.draft.targets else ():
            if getattr(self, option) not in (None, getattr(field, option)):
                raise InputError(f"the data decides `{option}`", fix="remove it", key=(option,))
        layer = field.clone(**self.own_options())
        if self.aligned_with is not None and self is not fields.get(site.name):
            _check_alignment(site, self.aligned_with)
        node = site.add(layer)
        return site.add(Standardize(), node, part="standardized") if layer.standardize else node


def _check_alignment(site: "Site", other: str) -> None:
    if site.read(other).timeline != other:
        problem = f"`{other}` is no sequence of varying length, or takes its lengths from another"
        raise InputError(problem, fix="name the input that decides the lengths", key=("aligned_with",))


def _balanced_or(value: object, parse_mapping: Handler) -> object:
    if value != "balanced" and not isinstance(value, dict):
        raise ValueError("write `balanced`, or a mapping from labels to weights")
    return value if value == "balanced" else parse_mapping(value)


ClassWeights = Annotated[
    dict[Name, PositiveFloat],
    WrapValidator(_balanced_or),
    PlainSerializer(lambda weights: weights),
    AlsoWritten(lambda _: {"const": "balanced"}),
]


class Loss(Options):
    """How far an output is from its target. Numbers are compared in standard deviations of the target."""

    type: Literal["cross_entropy", "mse", "mae", "huber"] | None = None
    """By default `cross_entropy` for classes and `mse` for numbers."""
    class_weights: ClassWeights | None = None
    """`balanced`, which weighs each class by its inverse frequency, or `{LABEL: weight}`."""
    label_smoothing: Rate = 0.0
    """The share of the target that is spread evenly over all classes."""
    delta: PositiveFloat = 1.0
    """Where `huber` turns from squared to absolute error."""

    @model_validator(mode="after")
    def _delta_is_for_huber(self) -> Self:
        if self.delta != 1.0 and self.type != "huber":
            raise InputError("`delta` has no effect here", fix="add `type: huber`", key=("delta",))
        return self

    def fitted_to(self, name: str, target: Target) -> Self:
        """With the type decided, and checked against the target."""
        kind = self.type or ("cross_entropy" if target.labels else "mse")
        for_classes = kind == "cross_entropy" or self.class_weights is not None or self.label_smoothing > 0
        if target.labels is None and for_classes:
            fix = f"use mse, mae or huber alone, or say `data.types: {{{name}: category}}`"
            raise InputError(f"this loss is for classes, and `{name}` is a number", fix=fix, key=("loss",))
        if target.labels is not None and kind != "cross_entropy":
            fix = f"use cross_entropy, or say `data.types: {{{name}: number}}`"
            raise InputError(f"`{kind}` is for numbers, and `{name}` is a category", fix=fix, key=("loss",))
        for label in self.class_weights if isinstance(self.class_weights, dict) else ():
            if label not in (labels := target.labels or ()):
                key = ("loss", "class_weights", label)
                raise InputError(f"`{name}` has no label `{label}`", fix=suggestion(label, labels), key=key)
        return self.model_copy(update={"type": kind})


def _named_loss(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


LossOrName = Annotated[
    Loss, BeforeValidator(_named_loss), AlsoWritten(lambda full: full["properties"]["type"])
]


class Output(Layer, kind="output"):
    """A value that the caller fetches. With a target it is trained, and its input is read as a prediction.

    For classes that is one score per class: logits, or probabilities if it comes from a `softmax`. For a
    number it is one value, in standard deviations from the target's training mean.
    """

    id: NonNegativeInt | None = None
    """A number by which callers may fetch this output."""
    target: Name | None = None
    """The target to predict. By default the one that no other layer names."""
    loss: LossOrName = Loss()
    """`cross_entropy`, `mse`, `mae`, `huber`, or `{type, class_weights, label_smoothing, delta}`."""
    weight: NonNegativeFloat = 1.0
    """The factor of this loss in the total."""

    def output_shape(self, x: Shape) -> Shape:
        return x

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        claimed = self._claim(site, most=1)
        node = self._score(site, source, claimed[0]) if claimed else site.add(self, source)
        site.draft.outputs[site.name] = node.name
        return node

    def _claim(self, site: "Site", most: int | None) -> list[str]:
        if self.target is None:
            claimed = site.draft.unclaimed[:most]
            del site.draft.unclaimed[:most]
            return claimed
        if site.draft.targets and self.target not in site.draft.targets:
            fix = suggestion(self.target, site.draft.targets) + " (or add it to `data.target`)"
            raise InputError(f"`{self.target}` is not a target", fix=fix, key=("target",))
        return [self.target] if site.draft.targets else []

    def _score(self, site: "Site", source: Node, name: str, **extra: Any) -> Node:
        target = site.draft.targets[name]
        _check_prediction(source, name, target)
        scored = Scored(
            id=self.id,
            target=name,
            weight=self.weight,
            classes=len(target.labels or ()),
            probabilities=isinstance(source.layer, Softmax),
            **extra,
        )
        return site.add(scored.model_copy(update={"loss": self.loss.fitted_to(name, target)}), source)

    def to_onnx(self, graph: OnnxBuilder, x: str, **_: Array) -> str:
        return x


class Scored(Output):
    """An output that has been matched with its target, and stores that target's statistics."""

    target: Name
    classes: int
    """0 for a number."""
    probabilities: bool
    """Its input is probabilities, not logits."""
    ends_head: bool = False
    """Its source is a dense layer whose bias should start at the log priors."""
    members: int = 1
    """The predictions of an ensemble, side by side. They stay so in training, and are otherwise averaged."""

    def output_shape(self, x: Shape) -> Shape:
        return (*x[:-1], self.classes or 1)

    def for_members(self, count: int) -> Layer:
        return self.model_copy(update={"members": self.members * count})

    def params(self, x: Shape) -> dict[str, Param]:
        if self.classes:
            return {"prior": Param((self.classes,), 1 / self.classes, "precomputed")}
        return {
            "mean": Param((), 0.0, "precomputed", double=True),
            "deviation": Param((), 1.0, "precomputed", double=True),
        }

    def to_onnx(self, graph: OnnxBuilder, x: str, **_: Array) -> str:
        if self.members == 1:
            return x
        each = graph.reshape(x, len(graph.shape), self.members, self.classes or 1)
        mean = graph.node(
            "ReduceMean", graph.node("Softmax", each) if self.classes else each, axes=[-2], keepdims=0
        )
        return graph.node("Log", mean) if self.classes else mean


class Head(Output, kind="head"):
    """A dense layer sized from the target, then its output. The bias starts at the log class priors.

    Without `target`, one head stands for a head on each target that no other layer names.
    """

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        names = self._claim(site, most=None)
        if not names:
            fix = "remove it" if site.draft.targets else "set `data.train` and `data.target`, or use `dense`"
            raise InputError("has no target to take its size from", fix=fix)
        for name in names:
            here = site.part(name if len(names) > 1 else "")
            units = len(site.draft.targets[name].labels or [name])
            node = self._score(
                here.part("output"), here.add(Dense(units=units), source), name, ends_head=True
            )
            site.draft.outputs[here.name] = node.name
        return node


def _check_prediction(source: Node, name: str, target: Target) -> None:
    width = len(target.labels or [name])
    if target.timeline is not None and source.timeline != target.timeline:
        fix = f"read a layer that keeps every step of `{target.timeline}`"
        raise InputError(f"`{name}` has a label per step, so it needs a value per step", fix=fix)
    if target.timeline is None and len(source.shape) != 1:
        fix = "put a `global_pool` or `flatten` layer before it"
        raise InputError(f"`{name}` has one value per sample, so it needs a vector", fix=fix)
    if feature_count(source.shape) != width:
        raise InputError(f"`{name}` needs {width} values", fix="use `head`, which sizes itself")
    squashed = isinstance(source.layer, Activation) and source.layer.is_bounded
    if squashed or (target.labels is None and isinstance(source.layer, Softmax)):
        raise InputError("needs values that can take any size and sign", fix=f"remove `{source.name}`")
