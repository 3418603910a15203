"""What a layer kind declares: its options, its shape rule and its stored tensors. No torch here."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator

from layers.discovery import Registry
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.options import Name, OneOrMore, Options
from layers.preference import EngineName
from layers.shapes import Shape

if TYPE_CHECKING:
    from torch import Tensor, nn

    from layers.graph import Node
    from layers.wiring import Site

Example = tuple[Any, ...]
"""A test case of a layer kind: a mapping of options, followed by the shape of each input."""


@dataclass(frozen=True)
class Uniform:
    bound: float

    @classmethod
    def for_fan_in(cls, fan_in: int) -> Self:
        """Make torch's default initialiser for dense, convolution and recurrent weights."""
        return cls(1 / math.sqrt(fan_in))


@dataclass(frozen=True)
class Normal:
    deviation: float


@dataclass(frozen=True)
class Param:
    """A tensor that the network stores for a layer."""

    shape: tuple[int, ...]
    init: float | Uniform | Normal = 0.0
    role: Literal["learnt", "tracked", "precomputed", "fixed"] = "learnt"
    """What sets the tensor's values: the optimizer (`learnt`), the layer itself during training (`tracked`), a pass
    over the training rows (`precomputed`), or a pretrained model's files (`fixed`).
    """
    double: bool = False
    """Whether the tensor stays in float64 whatever the network's precision."""


KINDS: "Registry[Layer]" = Registry("layer type", "layers/kinds/*/spec.py", "layers/tasks/*/*/spec.py")


class Layer(Options):
    """A layer as the user writes it. Passing `kind=` to a subclass registers it under that `type`."""

    type_name: ClassVar[str]
    examples: ClassVar[Sequence[Example]] = ()
    """Cases on which every engine is compared with the reference."""
    arity: ClassVar[tuple[int, float]] = (1, 1)
    """The fewest and the most inputs that the layer takes."""
    takes_codes: ClassVar[bool] = False
    """Whether the layer reads integer codes, such as tokens, and not numbers."""
    elementwise: ClassVar[bool] = False
    """Whether each output value depends only on the input values at its position, in the same way everywhere."""
    keeps_features: ClassVar[bool] = False
    """Whether output feature `i` is input feature `i`, rescaled or shifted. True for all elementwise layers."""
    overwritable: ClassVar[bool] = False
    """Whether the next layer may overwrite the output: a new tensor that the backward pass does not read."""
    channels_last: ClassVar[bool] = False
    """Whether the layer runs faster on images in the channels-last memory layout."""

    name: Name | None = None
    """The name by which `from` and overrides refer to this layer. By default `TYPE`, `TYPE_2`, and so on."""
    sources: OneOrMore[Name] | None = Field(default=None, alias="from")
    """The layers or inputs to read. By default the layer before."""
    engine: OneOrMore[EngineName] | None = Field(default=None, min_length=1)
    """Engines to try for this layer, in order. By default the run's list."""
    frozen: bool = False
    """Keep the weights and running statistics as they are."""
    lr_scale: NonNegativeFloat = 1.0
    """Multiplies the learning rate of this layer's weights. On a block, it applies to every layer inside, on top of
    that layer's own `lr_scale`.
    """

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.keeps_features |= cls.elementwise
        if kind is not None:
            if not KINDS.is_built_in(cls) and any(kind in other.shorthands() for other in KINDS.values()):
                raise InputError(f"the layer type `{kind}` is built in", fix="give yours another name")
            cls.type_name = kind
            KINDS.add(kind, cls)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and ("." in name or name.isdecimal()):
            raise InputError(
                f"`{name}` cannot name a layer", fix="use a name that has no dot and is no number"
            )
        return name

    @classmethod
    def shorthands(cls) -> dict[str, dict[str, Any]]:
        """Further names that serve as a `type`, each with the options it implies."""
        return {}

    @classmethod
    def parse(cls, values: object) -> Self:
        if isinstance(values, dict) and values.get("type") == cls.type_name:
            values = {option: value for option, value in values.items() if option != "type"}
        return super().parse(values)

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type_name} | super().to_dict()

    def own_options(self) -> dict[str, Any]:
        """The options that are particular to this kind and have a value."""
        return self.model_dump(exclude=set(Layer.model_fields), exclude_none=True)

    @abstractmethod
    def output_shape(self, *inputs: Any, **_: Any) -> Shape:
        """Compute the output's shape from one `Shape` per input. Raise `InputError` for what no engine could run."""

    def params(self, *inputs: Any, **_: Any) -> dict[str, Param]:
        """Declare the stored tensors, given one `Shape` per input. Engines receive them as keyword arguments."""
        return {}

    def module(self, *inputs: Any, **_: Any) -> "nn.Module | None":
        """Build a fresh torch module that holds the `params`, given one `Shape` per input. Most layers have none."""
        return None

    def published_weights(self, *inputs: Any, **_: Any) -> "dict[str, Tensor]":
        """Load the pretrained values of the stored tensors, given one `Shape` per input. Most layers have none."""
        return {}

    def spans_time(self, *inputs: Any, **_: Any) -> bool:
        """Whether the layer works across the steps of a sequence, and so needs a padded batch and not packed steps."""
        return False

    def looks_ahead(self, *inputs: Any, **_: Any) -> bool:
        """Whether a step of the output can depend on a later step of a ragged input."""
        return self.spans_time(*inputs)

    def length_rule(self) -> tuple[int, int]:
        """Return `(shift, stride)`, such that an input of `n` steps gives `(n + shift) // stride + 1` steps."""
        return -1, 1

    def for_members(self, count: int) -> "Layer | None":
        """The layer that does this layer's work for `count` members of an ensemble at once; None if there is none."""
        return self if self.elementwise else None

    def place(self, site: "Site", *sources: "Node") -> "Node":
        """Add this layer to the graph, and give the node that later layers read."""
        return site.add(self, *sources)

    def to_onnx(self, graph: OnnxBuilder, *inputs: Any, **_: Any) -> str:
        """Add the layer's inference to an ONNX graph, and return the name of the result.

        The arguments are the name of each input, and then the stored tensors by keyword, as NumPy arrays.
        """
        raise InputError(
            f"the layer type `{self.type_name}` cannot be written as ONNX",
            fix=f"give `{type(self).__name__}` a method `to_onnx(self, graph, x, **weights)`; see docs/export.md",
        )


class CostlyLayer(Layer):
    """A layer so slow that its outputs are stored for all epochs when it is frozen and reads an input directly."""


class CarriesState(Layer):
    """A layer across time that can go on from where its last call ended, by what it keeps in `call.carried`."""


class ReadsSeparateSequences(Layer):
    """A layer whose inputs may be sequences of different lengths. An output with steps has those of the first input.

    Its kernel gets each input padded, and finds their lengths in `call.input_steps`.
    """


class Composite(Layer):
    """A layer that expands into other layers. It overrides `place`, and no engine ever sees it."""

    def output_shape(self, *inputs: Any, **_: Any) -> Shape:
        raise TypeError(f"`{self.type_name}` is replaced by its parts before shapes are inferred")
