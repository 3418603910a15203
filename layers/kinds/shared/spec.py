import math
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from layers.base import Composite, Layer
from layers.errors import InputError
from layers.graph import Node
from layers.options import Name

if TYPE_CHECKING:
    from layers.wiring import Site


class Shared(Composite, kind="shared"):
    """Apply another layer or block again, with the same weights, to this layer's inputs.

    The weights belong to that layer: they are counted and stored once, under its name, and follow its `frozen`
    and `lr_scale`. A batch norm normalises each use by its own batch, and keeps one set of running statistics.
    Text fields that share an embedding share a vocabulary.
    """

    arity = (1, math.inf)

    layer: Name
    """The name of the layer or block. One inside a block is `BLOCK.REPEAT.NAME`."""

    @model_validator(mode="after")
    def _owns_nothing(self) -> Self:
        for option in ("frozen", "lr_scale"):
            if getattr(self, option) != Layer.model_fields[option].default:
                problem = f"has no weights of its own for `{option}`"
                raise InputError(problem, fix=f"set it on `{self.layer}`", key=(option,))
        return self

    def place(self, site: "Site", *sources: Node) -> Node:
        return site.rerun(self.layer, *sources)
