from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from layers.base import CostlyLayer, Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard, ModelSource
from layers.kinds.pretrained.library import import_on_demand
from layers.kinds.standardize.spec import Standardize
from layers.options import Name
from layers.shapes import Shape

if TYPE_CHECKING:
    from torch import Tensor, nn

    from layers.wiring import Site

STAND_IN_SHAPES: dict[str, Shape] = {"pooled": (1,), "steps": (1, 1), "map": (1, 1, 1)}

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


class Pretrained(NamesModel, kind="pretrained"):
    """A pretrained encoder of text, images or sound from Hugging Face transformers.

    It reads a field of the data directly, and brings its own tokenizer, image size and scaling, or sampling rate. When
    frozen, it runs once for each row, and all epochs reuse those outputs. Its batch norms keep their pretrained
    statistics.
    """

    takes_codes = True

    output: Literal["pooled", "steps", "map"] = "pooled"
    """What the layer gives: one vector for the sample (`pooled`), one for each token, word, image patch or audio frame
    (`steps`), or an image's feature map (`map`).
    """
    frozen: bool = True
    """Keep the published weights."""
    unfreeze: NonNegativeInt = 0
    """Fine-tune only this many of the last blocks, and what follows them."""
    lr_scale: NonNegativeFloat = 0.02
    """Multiplies the learning rate, since a rate that suits new layers would erase what the model knows."""

    def output_shape(self, x: Shape) -> Shape:
        """Return a stand-in shape, so that a network can be wired far enough to find which field the layer reads."""
        return STAND_IN_SHAPES[self.output]

    def place(self, site: "Site", *sources: Node) -> Node:
        (field,) = sources
        if isinstance(field.layer, Standardize) and field.name == f"{field.sources[0]}.standardized":
            field = site.draft.nodes[field.sources[0]]
        if not isinstance(field.layer, Input) or not site.draft.targets:
            fix = "set `from:` to a field of text, images or audio; `data.types` can make a column text"
            raise InputError("needs a field of the data, which it prepares itself", fix=fix)
        if not isinstance(field.layer, PreparedInput):
            return site.add(self, field)
        card = field.layer.card
        if card.source != self.source:
            problem = f"`{field.name}` is prepared for `{card.source.model}`"
            raise InputError(problem, fix="use one model for each field", key=("model",))
        assert site.scope is not None
        is_frozen = site.scope.site.frozen or (self.frozen and not self.unfreeze)
        options: dict[str, Any] = self.own_options() | {"unfreeze": 0 if is_frozen else self.unfreeze}
        bound = PublishedEncoder(**options, frozen=is_frozen, card=card)
        return replace(site, frozen=is_frozen).add(bound, field)


class PublishedEncoder(Pretrained, CostlyLayer):
    """A `pretrained` layer together with the card of its model, from which its shapes and tensors follow."""

    card: ModelCard = Field(exclude=True, repr=False)

    def _try_out(self, x: Shape) -> tuple[Shape, dict[str, Param]]:
        """Find the layer's output shape and tensors by running it.

        That takes about a second, so results are remembered.
        """
        card = self.card.model_dump(exclude={"tokenizer": {"definition"}})
        key = repr((card, self.output, self.frozen, self.unfreeze, x))
        if key not in _trials:
            _trials[key] = import_on_demand("modules").try_out(self, x)
        return _trials[key]

    def output_shape(self, x: Shape) -> Shape:
        if self.output == "map" and self.card.medium != "images":
            raise InputError(f"{self.card.medium} has no feature map", fix="use `steps`", key=("output",))
        return self._try_out(x)[0]

    def params(self, x: Shape) -> dict[str, Param]:
        return self._try_out(x)[1]

    def module(self, x: Shape) -> "nn.Module":
        made: nn.Module = import_on_demand("modules").build_blank_module(self, x)
        return made

    def published_weights(self, x: Shape) -> "dict[str, Tensor]":
        weights: dict[str, Tensor] = import_on_demand("published").load_checked_weights(self, x)
        return weights

    def spans_time(self, x: Shape) -> bool:
        return True

    def to_onnx(self, graph: OnnxBuilder, x: str, **weights: Array) -> str:
        model, tensors = import_on_demand("export").as_onnx(self, graph.input_shapes[0], weights)
        return graph.embed(model, tensors, [x] if graph.lengths is None else [x, graph.mask(x)])
