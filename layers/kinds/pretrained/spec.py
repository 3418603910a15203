from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from layers.base import CostlyLayer, Layer, Param, ReadsSeparateSequences
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard, ModelSource
from layers.kinds.pretrained.library import import_on_demand
from layers.kinds.standardize.spec import Standardize
from layers.options import Name, OneOrMore, Options, Rate
from layers.shapes import Shape

if TYPE_CHECKING:
    from torch import Tensor, nn

    from layers.wiring import Site

STAND_IN_SHAPES: dict[str, Shape] = {"pooled": (1,), "steps": (1, 1), "map": (1, 1, 1)}

LORA_LR_SCALE = 0.3

_trials: dict[str, tuple[Shape, dict[str, Param]]] = {}


class PreparedInput(Input):
    """An input whose field is encoded in the way that a published model takes it."""

    card: ModelCard

    def own_options(self) -> dict[str, Any]:
        return {name: value for name, value in super().own_options().items() if name != "card"}


class NamesModel(Layer):
    """A layer that runs a published model. The data is loaded again with the layer's first input prepared for it."""

    model: Name
    """A name on the Hugging Face hub, or a folder."""
    revision: Name | None = None
    """A branch, tag or commit on the hub. By default the latest."""

    @property
    def source(self) -> ModelSource:
        return ModelSource(model=self.model, revision=self.revision)


class Lora(Options):
    """Low-rank adapters (Hu and others, 2021), which learn while the published weights stay as they are."""

    rank: PositiveInt = 8
    alpha: PositiveFloat | None = None
    """An adapter's output is multiplied by `alpha / rank`. By default twice the rank."""
    dropout: Rate = 0.0
    modules: OneOrMore[Name] | None = None
    """The names of the model's modules to adapt, such as `query`. By default all its dense layers."""


class Pretrained(NamesModel, kind="pretrained"):
    """A pretrained encoder of text, images or sound from Hugging Face transformers.

    It reads a field of the data directly, and brings its own tokenizer, image size and scaling, or sampling rate. When
    frozen, it runs once for each row, and all epochs reuse those outputs. Its batch norms keep their pretrained
    statistics.

    With `from: [a, b]`, it reads two texts as one pair, as a cross-encoder does. Fine-tune it then, unless the model
    was trained on pairs like yours.
    """

    arity = (1, 2)
    takes_codes = True

    output: Literal["pooled", "steps", "map"] = "pooled"
    """What the layer gives: one vector for the sample (`pooled`), one for each token, word, image patch or audio frame
    (`steps`), or an image's feature map (`map`).
    """
    frozen: bool = True
    """Keep the published weights."""
    unfreeze: NonNegativeInt = 0
    """Fine-tune only this many of the last blocks, and what follows them."""
    lora: Lora | None = None
    """Fine-tune low-rank adapters in place of the weights: `{rank, alpha, dropout, modules}`. An export merges them."""
    lr_scale: NonNegativeFloat = 0.02
    """Multiplies the learning rate, since a rate that suits new layers would erase what the model knows. With `lora`
    the default is 0.3.
    """

    @model_validator(mode="before")
    @classmethod
    def _suit_rate_to_adapters(cls, values: Any) -> Any:
        has_adapters = isinstance(values, dict) and values.get("lora") is not None
        return {"lr_scale": LORA_LR_SCALE} | values if has_adapters else values

    @model_validator(mode="after")
    def _check_one_way_to_tune(self) -> Self:
        if self.lora and self.unfreeze:
            raise InputError("has both `lora` and `unfreeze`", fix="keep one of them", key=("unfreeze",))
        return self

    def output_shape(self, x: Shape, *_: Shape) -> Shape:
        """Return a stand-in shape, so that a network can be wired far enough to find which field the layer reads."""
        return STAND_IN_SHAPES[self.output]

    def place(self, site: "Site", *sources: Node) -> Node:
        fields = [_find_field(site, source) for source in sources]
        cards = [each.layer.card for each in fields if isinstance(each.layer, PreparedInput)]
        if len(fields) > 1 and (self.output != "pooled" or any(each.shape != (None,) for each in fields)):
            problem = "a pair is two texts, and gives one vector"
            raise InputError(
                problem, fix="name two fields of type `text`, and leave `output` out", key=("from",)
            )
        if len(cards) < len(fields):
            return site.add(self, *fields)
        for field, card in zip(fields, cards, strict=True):
            if card.source != self.source:
                problem = f"`{field.name}` is prepared for `{card.source.model}`"
                raise InputError(problem, fix="use one model for each field", key=("model",))
        assert site.scope is not None
        is_frozen = site.scope.site.frozen or (self.frozen and not self.unfreeze and not self.lora)
        options: dict[str, Any] = self.own_options() | {"unfreeze": 0 if is_frozen else self.unfreeze}
        kind = PublishedEncoder if len(fields) == 1 else PublishedPair
        return replace(site, frozen=is_frozen).add(kind(**options, frozen=is_frozen, card=cards[0]), *fields)


def _find_field(site: "Site", source: Node) -> Node:
    """Find the input that a pretrained layer's source stands for, before any scaling."""
    if isinstance(source.layer, Standardize) and source.name == f"{source.sources[0]}.standardized":
        source = site.draft.nodes[source.sources[0]]
    if not isinstance(source.layer, Input) or not site.draft.targets:
        fix = "set `from:` to a field of text, images or audio; `data.types` can make a column text"
        raise InputError("needs a field of the data, which it prepares itself", fix=fix)
    return source


class PublishedEncoder(Pretrained, CostlyLayer):
    """A `pretrained` layer together with the card of its model, from which its shapes and tensors follow."""

    card: ModelCard = Field(exclude=True, repr=False)

    def _try_out(self, x: Shape) -> tuple[Shape, dict[str, Param]]:
        """Find the layer's output shape and tensors by running it.

        That takes about a second, so results are remembered.
        """
        card = self.card.model_dump(exclude={"tokenizer": {"definition"}})
        key = repr((type(self), card, self.output, self.frozen, self.unfreeze, self.lora, x))
        if key not in _trials:
            _trials[key] = import_on_demand("modules").try_out(self, x)
        return _trials[key]

    def output_shape(self, x: Shape, *_: Shape) -> Shape:
        if self.output == "map" and self.card.medium != "images":
            raise InputError(f"{self.card.medium} has no feature map", fix="use `steps`", key=("output",))
        return self._try_out(x)[0]

    def params(self, x: Shape, *_: Shape) -> dict[str, Param]:
        return self._try_out(x)[1]

    def module(self, x: Shape, *_: Shape) -> "nn.Module":
        made: nn.Module = import_on_demand("modules").build_blank_module(self, x)
        return made

    def published_weights(self, x: Shape, *_: Shape) -> "dict[str, Tensor]":
        weights: dict[str, Tensor] = import_on_demand("published").load_checked_weights(self, x)
        return weights

    def spans_time(self, x: Shape, *_: Shape) -> bool:
        return True

    def to_onnx(self, graph: OnnxBuilder, *inputs: str, **weights: Array) -> str:
        model, tensors = import_on_demand("export").as_onnx(self, graph.input_shapes[0], weights)
        fed = []
        for x, lengths in zip(inputs, graph.input_lengths, strict=True):
            graph.lengths = lengths
            fed += [x] if lengths is None else [x, graph.mask(x)]
        return graph.embed(model, tensors, fed)


class PublishedPair(PublishedEncoder, ReadsSeparateSequences):
    """A `pretrained` layer that reads two texts as one."""
