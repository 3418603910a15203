"""The `input`, `output` and `head` layers, which connect a network to its data and its targets."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import (
    Field,
    GetPydanticSchema,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)
from pydantic_core.core_schema import is_instance_schema

from layers.base import KINDS, Layer, Param
from layers.errors import InputError, listing, suggestion
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Graph, Node
from layers.kinds.activation.spec import Activation, Softmax
from layers.kinds.standardize.spec import Standardize
from layers.options import SWITCH_WORDS, Name, OneOrMore
from layers.shapes import Shape
from layers.tasks.base import Decision, DecodedTask, Task
from layers.tasks.loss import Loss, LossOrName, choose_task
from layers.tasks.threshold import Threshold

if TYPE_CHECKING:
    from layers.wiring import Site


class Input(Layer, kind="input"):
    """An input of the network. Each field of the data is an input already, under its own name.

    Declare one only to give a field a numeric `id`, or to check a network without data.
    """

    arity = (0, 0)
    joined_by: ClassVar[type[Layer] | None] = None
    """The implicit layer, such as `features`, that joins this input with others. Users need not declare it."""

    id: NonNegativeInt | None = None
    """A number by which callers may feed this input."""
    shape: OneOrMore[PositiveInt | None] | None = Field(default=None, min_length=1)
    """The shape of one sample. A first size of `null` means a varying length. By default taken from the data."""
    levels: OneOrMore[PositiveInt] | None = Field(default=None, min_length=1)
    """For an input of integer codes, the number of codes in each column, including code 0 for unknown values. By
    default taken from the data.
    """
    standardize: bool | Literal["robust", "window"] | None = None
    """How to scale the input: `true` adds a `standardize` layer, `robust` a `robust_scale`, and `window` a
    `window_scale`. By default it depends on the data field.
    """
    rate: PositiveInt | None = None
    """For a waveform, the sample rate in hertz. By default taken from the data."""
    aligned_with: Name | None = None
    """The name of another input of varying length, whose sequences have the same lengths as this one's."""

    @field_validator("standardize", mode="before")
    @classmethod
    def _switch_or_name(cls, value: object) -> object:
        value = SWITCH_WORDS.get(str(value).lower(), value)
        if not isinstance(value, bool | None) and f"{value}_scale" not in KINDS:
            raise ValueError("write `true`, `false`, `robust` or `window`")
        return value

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
        for option in ("levels", "rate", "aligned_with") if site.draft.targets else ():
            if getattr(self, option) not in (None, getattr(field, option)):
                raise InputError(f"the data decides `{option}`", fix="remove it", key=(option,))
        layer = field.clone(**self.own_options())
        if self.aligned_with is not None and self is not fields.get(site.name):
            _check_alignment(site, self.aligned_with)
        node = layer.prepare(site, site.add(layer))
        if isinstance(layer.standardize, str):
            return site.add(KINDS[f"{layer.standardize}_scale"](), node, part="scaled")
        return site.add(Standardize(), node, part="standardized") if layer.standardize else node

    def prepare(self, site: "Site", fed: Node) -> Node:
        """Return the node that the input's scaling reads, given the raw input `fed`. Subclasses may add layers here."""
        return fed


def _check_alignment(site: "Site", other: str) -> None:
    if site.read(other).timeline != other:
        problem = f"`{other}` is no sequence of varying length, or takes its lengths from another"
        raise InputError(problem, fix="name the input that decides the lengths", key=("aligned_with",))


class Output(Layer, kind="output"):
    """An output of the network. If it has a target, its input is trained as the prediction of that target.

    For classes, the input is one score per class: logits, or probabilities if it comes from a `softmax`. For a
    multi-label target, it is one logit per label. For a number, it is in standard deviations from the target's training
    mean. For a forecast, each step is `(value - level) / spread`, as in `window_scale`.
    """

    id: NonNegativeInt | None = None
    """A number by which callers may fetch this output."""
    target: Name | None = None
    """The target to predict. By default the one that no other layer names."""
    loss: LossOrName = Loss()
    """The loss to train with. Give a name: `cross_entropy`, `binary_cross_entropy`, `mse`, `mae`, `huber`, `quantile`,
    `tweedie`, `dice`, `dice_cross_entropy` or `ctc`. Or give a mapping `{type, class_weights, label_smoothing, delta,
    levels, follow, power}`, or `{_target_: ...}` for your own code.
    """
    transform: Literal["log"] | None = None
    """`log` learns `log(1 + y)`, which suits amounts with a long tail. Predictions stay in the target's units."""
    threshold: Threshold | None = None
    """The probability at or above which the `positive` class is predicted. Give `f1`, `f1_macro`, `balanced_accuracy`
    or `accuracy` to tune it for that metric on the validation rows, or a goal: `{recall: 0.8}`, `{precision: 0.5}` or
    `{costs: {false_alarm: 5, miss: 100}}`. For a multi-label target it is tuned by default.
    """
    positive: Name | None = None
    """The positive class, to which `threshold` applies. By default the rarer of two classes."""
    calibrate: bool = True
    """Correct the predicted probabilities for the effect of class weights. The weights still affect which class is
    predicted.
    """
    weight: NonNegativeFloat = 1.0
    """The weight of this output's loss in the total loss."""

    @field_validator("positive", mode="before")
    @classmethod
    def _truth_as_label(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value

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

    def _task(self, site: "Site", name: str) -> Task:
        decision = Decision(self.threshold, self.positive, self.calibrate)
        return choose_task(name, site.draft.targets[name], self.loss, self.transform, decision)

    def _score(self, site: "Site", source: Node, name: str, **extra: Any) -> Node:
        task = self._task(site, name)
        _check_prediction(source, name, task)
        source = task.connect(site, source)
        scored = Scored(
            id=self.id,
            target=name,
            task=task.adapt(site, source),
            transform=self.transform,
            weight=self.weight,
            probabilities=isinstance(source.layer, Softmax),
            **extra,
        )
        return site.add(scored.model_copy(update={"loss": task.loss}), source)

    def to_onnx(self, graph: OnnxBuilder, x: str, **_: Array) -> str:
        return x


class Scored(Output):
    """An output that has been matched with its target, and stores that target's statistics."""

    target: Name
    task: Annotated[Task, GetPydanticSchema(lambda *_: is_instance_schema(Task))] = Field(exclude=True)
    probabilities: bool
    """Whether the layer's input holds probabilities, not logits."""
    ends_head: bool = False
    """Whether this output belongs to a `head`, whose bias should start at the training average."""
    members: int = 1
    """The number of ensemble members whose predictions lie side by side in the input. They are averaged, except in
    training.
    """

    def output_shape(self, x: Shape) -> Shape:
        return x if self.members == 1 else (*x[:-1], self.task.width)

    def for_members(self, count: int) -> Layer | None:
        if isinstance(self.task, DecodedTask):
            return None
        return self.model_copy(update={"members": self.members * count})

    def params(self, x: Shape) -> dict[str, Param]:
        return self.task.statistics()

    def to_onnx(self, graph: OnnxBuilder, x: str, **_: Array) -> str:
        if self.members == 1:
            return x
        return self.task.average_to_onnx(
            graph, graph.reshape(x, len(graph.shape), self.members, self.task.width)
        )


class Head(Output, kind="head"):
    """A dense layer sized to fit the target, followed by an `output`. Its bias starts at the training average.

    Without `target`, it expands into one head for each target that no other layer names. For a mask, a 1 x 1
    convolution replaces the dense layer, and its scores are resized bilinearly to the mask. For a forecast, the head
    flattens a sequence and predicts the whole horizon at once.
    """

    def place(self, site: "Site", *sources: Node) -> Node:
        names = self._claim(site, most=None)
        if not names:
            fix = "remove it" if site.draft.targets else "set `data.train` and `data.target`, or use `dense`"
            raise InputError("has no target to take its size from", fix=fix)
        for name in names:
            here = site.part(name if len(names) > 1 else "")
            node = self._predict(here, name, *sources)
            node = self._score(here.part("output"), node, name, ends_head=True)
            site.draft.outputs[here.name] = node.name
        return node

    def _predict(self, site: "Site", target: str, *sources: Node) -> Node:
        """Add the layers that give the values for one target, and return the last of them."""
        node = sources[0]
        for layer in self._task(site, target).head_layers(target, node.shape):
            node = site.add(layer, node, part="" if layer.params(node.shape) else layer.type_name)
        return node


def scored_layers(graph: Graph) -> dict[str, Scored]:
    """The output of each target, in the order of the targets."""
    found = {node.layer.target: node.layer for node in graph if isinstance(node.layer, Scored)}
    return {name: found[name] for name in graph.targets}


def _check_prediction(source: Node, name: str, task: Task) -> None:
    timeline = task.target.timeline
    if timeline is not None and source.timeline != timeline:
        fix = f"read a layer that keeps every step of `{timeline}`"
        raise InputError(f"`{name}` has a label per step, so it needs a value per step", fix=fix)
    task.check_output(name, source.shape if timeline is None else source.shape[1:])
    squashed = isinstance(source.layer, Activation) and source.layer.is_bounded
    if squashed or (isinstance(source.layer, Softmax) and not task.takes_softmax):
        raise InputError("needs values that can take any size and sign", fix=f"remove `{source.name}`")
