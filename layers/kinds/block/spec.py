from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from layers.base import Composite
from layers.declarations import Stack
from layers.errors import InputError
from layers.graph import Node
from layers.kinds.arithmetic.spec import Add

if TYPE_CHECKING:
    from layers.wiring import Site

MAX_REPEAT = 1000


class LayerBlock(Composite, kind="block"):
    """A group of layers that can be repeated, with new weights each time, and can have a residual connection.

    Its layers are called `BLOCK.REPEAT.NAME`, counting repeats from 0. Inside, `from: input` is the input of
    that repeat. An override reaches all repeats at once: `network.layers.BLOCK.NAME.units=64`.
    """

    examples = [
        ({"layers": [{"type": "dense", "units": 3}, "tanh"], "repeat": 2, "residual": True}, (3,)),
        ({"layers": [{"type": "dense", "units": 2}], "shortcut": [{"type": "dense", "units": 2}]}, (None, 3)),
    ]

    layers: Stack
    """The layers of one repeat."""
    repeat: Annotated[int, Field(ge=1, le=MAX_REPEAT)] = 1
    """How many times the layers are repeated."""
    residual: bool = False
    """Add each repeat's input to its output."""
    shortcut: Stack | None = None
    """Layers on the skip path of the first repeat, to match a change of shape. They imply `residual`."""

    def place(self, site: "Site", *sources: Node) -> Node:
        (x,) = sources
        for index in range(self.repeat):
            here = site.part(str(index))
            y = here.stack(self.layers, x, option="layers")
            if self.shortcut and index == 0:
                x = here.part("shortcut").stack(self.shortcut, x, option="shortcut")
            x = self._sum(here, x, y, index) if self.residual or self.shortcut else y
        return x

    def _sum(self, site: "Site", skipped: Node, branch: Node, index: int) -> Node:
        if skipped.shape != branch.shape:
            fix = (
                "change the shape only in a block that is not repeated"
                if index
                else "match them with `shortcut`"
            )
            problem = (
                f"cannot add {skipped.shape} from `{skipped.name}` to {branch.shape} from `{branch.name}`"
            )
            raise InputError(problem, fix=fix)
        return site.add(Add(), skipped, branch, part="residual")
