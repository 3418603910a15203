"""A network as plain data: nodes with one output each and known shapes, in running order."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from layers.base import Layer, Param
from layers.errors import InputError, Key, listing, suggestion
from layers.preference import AUTO
from layers.shapes import Shape


@dataclass(frozen=True)
class Target:
    """The description of a target: what an output is trained to predict."""

    task: str
    """The task that learns the target, unless a head's loss asks for another."""
    labels: tuple[str, ...] = ()
    """The names of the target's classes, if it has any."""
    shape: tuple[int, ...] = ()
    """The shape of the target for one sample, or for one step of a sequence."""
    timeline: str | None = None
    """For a target with a value at each step, the ragged input whose steps it follows."""
    source: str | None = None
    """For a target that is one of the network's own inputs, the name of that input."""


@dataclass(frozen=True)
class FieldPlace:
    """Where one field of the data lies in a batch."""

    source: str
    """The input or the target that holds the field."""
    timeline: str | None
    """For a field with a value for each step, the input that decides its lengths."""
    holds_codes: bool
    """Whether its values stand for categories, tokens or classes."""
    is_target: bool = False
    column: int | None = None
    """The field's index on the last axis, if `source` holds several fields."""


@dataclass(frozen=True)
class Node:
    name: str
    layer: Layer
    sources: tuple[str, ...]
    input_shapes: tuple[Shape, ...]
    shape: Shape
    timeline: str | None = None
    """If the output is a sequence of varying length, the name of the node that determines those lengths."""
    prefer: tuple[str, ...] = AUTO
    frozen: bool = False
    key: Key = ()
    """The path to this layer in the user's list of layers, for error messages."""
    lr_scale: float = 1.0
    """The layer's factor on the learning rate, times those of the blocks around it."""
    shares: "Node | None" = None
    """The earlier node whose stored tensors this one uses, if it has none of its own."""
    members: int = 1
    """In an ensemble, the number of members whose features this layer holds, one after another."""
    channels_last: bool = False
    """Set by a rewrite pass: the layer reads and writes images in the channels-last memory layout."""
    in_place: bool = False
    """Set by a pass: the layer may overwrite its input."""
    folded: "Node | None" = None
    """Set by a pass: the batch norm that is folded into this layer's weights."""
    pooling: "Node | None" = None
    """Set by a pass: a max pooling that this batch norm carries out too. `shape` is then the pooled one."""
    fused: "tuple[Node, ...]" = ()
    """Set by a pass, for a native program: the activation and the dropout that this layer carries out too."""

    @cached_property
    def params(self) -> dict[str, Param]:
        return self.layer.params(*self.input_shapes)

    @property
    def owner(self) -> "Node":
        """The node under whose name this one's tensors are stored."""
        return self.shares or self

    @property
    def parameter_count(self) -> int:
        """The number of weights that this node owns, not counting statistics."""
        if self.shares is not None:
            return 0
        return sum(math.prod(each.shape) for each in self.params.values() if each.role in ("learnt", "fixed"))

    @property
    def is_precomputed(self) -> bool:
        return any(param.role == "precomputed" for param in self.params.values())

    def __str__(self) -> str:
        return f"{self.name} ({self.layer.type_name})"


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    """The nodes in running order, each after its sources."""
    outputs: Mapping[str, str]
    """Maps each output name that a caller can fetch to the name of the node that computes it."""
    targets: Mapping[str, Target] = field(default_factory=dict)
    loss_fields: Mapping[str, FieldPlace] = field(default_factory=dict)
    """The position in a batch of each data field that a custom loss asks for."""

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """For each node's name, the names of the nodes that read it, once for each time that they do."""
        readers: dict[str, list[str]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.sources:
                readers[source].append(node.name)
        return readers

    @cached_property
    def users(self) -> dict[str, list[Node]]:
        """Maps the name of each node that owns tensors to the nodes that use those tensors.

        Usually that is only the owner itself.
        """
        users: dict[str, list[Node]] = {}
        for node in self.nodes:
            users.setdefault(node.owner.name, []).append(node)
        return users

    @property
    def owners(self) -> list[Node]:
        """The nodes that own the tensors used in this graph, each once. In a subgraph, an owner may lie outside it."""
        return [nodes[0].owner for nodes in self.users.values()]

    def find(self, name: str) -> Node:
        """The layer that a user means by `name`. Raise `InputError` if there is none, or several.

        A block stands for its last layer. A layer within a block needs no prefix, if no other has its name.
        """
        if name in self:
            return self[name]
        names = [node.name for node in self]
        if within := [each for each in names if each.startswith(f"{name}.")]:
            return self[within[-1]]
        matches = [each for each in names if each.endswith(f".{name}")]
        if len(matches) > 1:
            raise InputError(f"several layers are called `{name}`", fix=f"use one of {listing(matches)}")
        if not matches:
            short_names = [each.rpartition(".")[2] for each in names]
            raise InputError(f"there is no layer `{name}`", fix=suggestion(name, [*short_names, *names]))
        return self[matches[0]]

    def is_shared(self, node: Node) -> bool:
        return len(self.users[node.owner.name]) > 1

    @property
    def parameter_count(self) -> int:
        return sum(owner.parameter_count for owner in self.owners)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """The given nodes and all that they depend on."""
        found = set(names)
        for node in reversed(self.nodes):
            if node.name in found:
                found.update(node.sources)
        return found

    def descendants(self, names: Iterable[str]) -> set[str]:
        """The given nodes and all that depend on them."""
        found = set(names)
        for node in self.nodes:
            if found.intersection(node.sources):
                found.add(node.name)
        return found

    def fetching(self, names: Collection[str]) -> Self:
        """The part of the graph that computes `names`, with those as its outputs."""
        return replace(self, outputs={name: name for name in names}).pruned()

    def trace_lengths(self, timeline: str) -> tuple[str, list[tuple[int, int]]]:
        """Find the input that decides a timeline's lengths, and the `length_rule` of each layer on the way from it."""
        node = self[timeline]
        if not node.sources:
            return timeline, []
        source, rules = self.trace_lengths(next(filter(None, (self[name].timeline for name in node.sources))))
        return source, [*rules, node.layer.length_rule()]

    def weights_before(self, node: Node) -> Node:
        """Follow first inputs back from `node` to the nearest layer with stored tensors, or else to a network input."""
        source = self[node.sources[0]]
        return source if source.params or not source.sources else self.weights_before(source)

    def pruned(self) -> Self:
        """A copy of the graph without the nodes that no output depends on."""
        needed = self.ancestors(self.outputs.values())
        return replace(self, nodes=tuple(node for node in self.nodes if node.name in needed))
