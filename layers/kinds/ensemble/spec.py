from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from layers.base import Composite
from layers.declarations import Stack
from layers.errors import InputError
from layers.graph import Node
from layers.kinds.arrangement.spec import Concat
from layers.kinds.boundary.spec import Scored
from layers.kinds.dense.spec import Dense

if TYPE_CHECKING:
    from layers.wiring import Site


class Ensemble(Composite, kind="ensemble"):
    """An ensemble of independent copies (members) of a list of layers, which must end in a head.

    The members run together as grouped dense layers. Training averages their losses, and inference averages their
    probabilities or values. Each layer is called `ENSEMBLE.NAME`, and holds the members' features one after another.
    The list can hold dense layers, and layers that treat each feature separately. Put any others before the ensemble,
    where the members share them.
    """

    members: Annotated[int, Field(ge=1, le=256)] = 4
    """The number of copies."""
    layers: Stack
    """The layers of one member."""

    def place(self, site: "Site", *sources: Node) -> Node:
        """Place the layers of one member, then replace each node with a wider one that computes all the members."""
        nodes = site.draft.nodes
        last = site.stack(self.layers, *sources, option="layers")
        if not isinstance(last.layer, Scored):
            raise InputError("its layers must end in a head", fix="add `- head` to them", key=("layers",))
        member = {name: nodes.pop(name) for name in list(nodes) if name.startswith(f"{site.name}.")}
        for node in member.values():
            here = replace(
                site,
                name=node.name,
                key=node.key,
                prefer=node.prefer,
                frozen=node.frozen,
                lr_scale=node.lr_scale,
            )
            here = replace(here, original=node.shares.name if node.shares else None)
            layer, inputs = node.layer.for_members(self.members), [nodes[name] for name in node.sources]
            if layer is None or any(len(shape) > 2 for shape in node.input_shapes):
                fix = "move it before the ensemble"
                raise InputError(f"{node} cannot run for each member", fix=fix, key=node.key[len(site.key) :])
            if isinstance(node.layer, Dense) and node.layer.groups == 1 and inputs[0].name not in member:
                layer = layer.clone(groups=1)  # one product serves all who read the same input
            else:
                inputs = [each if each.name in member else self._repeated(site, each) for each in inputs]
            nodes[node.name] = replace(here.add(layer, *inputs), members=node.members * self.members)
        return nodes[last.name]

    def _repeated(self, site: "Site", shared: Node) -> Node:
        here = site.part(f"{shared.name}.repeated")
        return site.draft.nodes.get(here.name) or here.add(Concat(), *[shared] * self.members)
