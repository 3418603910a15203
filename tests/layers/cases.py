"""Every declared example of every kind, as a graph. A new kind or engine is covered once it is registered."""

from dataclasses import dataclass

from layers.base import KINDS
from layers.declarations import parse_layers
from layers.kinds.boundary.spec import Input
from layers.preference import preference
from layers.wiring import wire

LEVELS = [9, 4, 2]


@dataclass(frozen=True)
class Case:
    kind: type
    options: dict
    shapes: tuple

    def __str__(self):
        return f"{self.kind.type_name}-{self.options}-{self.shapes}".replace(" ", "").replace("'", "")[:90]

    @property
    def is_ragged(self):
        return any(None in shape for shape in self.shapes)

    def graph(self, engine="auto"):
        inputs, timeline = {}, None
        for index, shape in enumerate(self.shapes):
            levels = LEVELS[: shape[0] or 1] if self.kind.takes_codes else None
            inputs[f"x{index}"] = Input(
                shape=list(shape), levels=levels, aligned_with=timeline if None in shape else None
            )
            timeline = timeline or (f"x{index}" if None in shape else None)
        layer = {"type": self.kind.type_name, "name": "it", "from": list(inputs)} | self.options
        return wire(parse_layers([layer]), inputs, prefer=preference(engine))


CASES = [
    Case(kind, options, tuple(shapes))
    for kind in KINDS.values()
    if KINDS.is_built_in(kind)
    for options, *shapes in kind.examples
]
