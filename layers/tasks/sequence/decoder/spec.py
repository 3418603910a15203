from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, PositiveInt

from layers.base import Composite
from layers.declarations import Stack
from layers.errors import InputError, listing, suggestion
from layers.graph import Node
from layers.kinds.arrangement.spec import Concat, Reshape
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import Embedding
from layers.options import Name
from layers.tasks.sequence.target import MAX_UNITS, SequenceTarget, name_prefix

if TYPE_CHECKING:
    from layers.wiring import Site

SPARE_UNITS = 10


class Prefix(Input):
    """The units of a target so far, after a mark for its start."""

    target: Name
    max_length: int


class Decoder(Composite, kind="decoder"):
    """Layers that write a `sequence` target one unit at a time, in any order and length. A `head` follows it.

    Its first layer reads, at each step, the embedding of the unit before, joined with any vectors in `from`. To read a
    sequence, such as an encoder's output, give that as the second input of an `attention` layer. Training shows it the
    true units, so no layer may look ahead. Predicting shows it its own, and `rnn`, `attention` and `position` layers
    carry their state from step to step.
    """

    arity = (1, 16)

    layers: Stack
    """The layers. If the first is an `embedding`, it gets the units' codes, and vectors are not joined."""
    size: PositiveInt = 64
    """The length of each unit's embedding."""
    target: Name | None = None
    """The target to write. By default the only sequence."""
    max_length: Annotated[int, Field(ge=1, le=MAX_UNITS)] | None = None
    """The most units that it writes. By default twice the longest training target plus 10, and at most 2,000."""

    def place(self, site: "Site", *sources: Node) -> Node:
        name, target = self._find_target(site)
        most = self.max_length or min(2 * target.longest + SPARE_UNITS, MAX_UNITS)
        prefix = Prefix(shape=[None], levels=[len(target.labels) + 1], target=name, max_length=most)
        x = replace(site, name=name_prefix(name), original=None).add(prefix)
        if not self.layers[0].takes_codes:
            x = self._embed(site.part("previous"), x, [each for each in sources if len(each.shape) == 1])
        last = site.stack(self.layers, x, option="layers")
        read = {node.name for node in site.ancestors(last)}
        if unread := [each.name for each in sources if each.name not in read]:
            fix = f"add `{{type: attention, from: [{self.layers[-1].name}, {unread[0]}]}}` to them"
            raise InputError(f"its layers never read {listing(unread)}", fix=fix, key=("layers",))
        return last

    def _find_target(self, site: "Site") -> tuple[str, SequenceTarget]:
        targets = {
            name: each for name, each in site.draft.targets.items() if isinstance(each, SequenceTarget)
        }
        if not targets:
            fix = "give it data whose target has the type `sequence` under `data.types`"
            raise InputError("has no sequence to write", fix=fix)
        if self.target is None and len(targets) > 1:
            raise InputError(
                "it is not clear what it writes", fix=f"add `target:` with one of {listing(targets)}"
            )
        name = self.target or next(iter(targets))
        if name not in targets:
            raise InputError(
                f"`{name}` is no sequence target", fix=suggestion(name, targets), key=("target",)
            )
        return name, targets[name]

    def _embed(self, site: "Site", prefix: Node, vectors: list[Node]) -> Node:
        embedded = Embedding(size=self.size).place(site, prefix)
        steps = [
            site.add(Reshape(shape=[1, -1]), each, part=f"with_{index}")
            for index, each in enumerate(vectors, 1)
        ]
        return site.add(Concat(), embedded, *steps, part="joined") if steps else embedded
