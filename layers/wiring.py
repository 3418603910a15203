"""From declared layers to a graph: follow every `from`, expand composites, and infer the shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from layers.base import Layer, ReadsSeparateSequences
from layers.declarations import nested_layers
from layers.errors import InputError, Key, Mistake, Mistakes, counted, listing, suggestion
from layers.graph import Graph, Node, Target
from layers.kinds.boundary.spec import Input, Output
from layers.loss_sources import expose_loss_layers
from layers.preference import AUTO
from layers.shapes import is_ragged

MAX_NODES = 5_000


class _Skipped(Exception):
    """Raised when a layer cannot be placed because of a mistake that has already been recorded."""


@dataclass
class _PartialGraph:
    """The graph under construction."""

    inputs: Mapping[str, Input]
    targets: Mapping[str, Target]
    unclaimed: list[str]
    """Targets that no layer names."""
    nodes: dict[str, Node] = field(default_factory=dict)
    declared: dict[str, tuple[Layer, "Site"]] = field(default_factory=dict)
    """Each layer placed so far, as the user wrote it and with its site, by its full name."""
    outputs: dict[str, str] = field(default_factory=dict)
    mistakes: Mistakes = field(default_factory=Mistakes)

    @property
    def summaries(self) -> dict[str, Layer]:
        """The implicit layers that join several inputs, such as `features`, by name.

        The first of them is the default source of the network's first layer.
        """
        layers = [each.joined_by for each in self.inputs.values() if each.joined_by is not None]
        return {layer.type_name: layer() for layer in layers}


@dataclass(frozen=True)
class Site:
    """The position of one declared layer in the graph under construction. `Layer.place` works through it."""

    draft: _PartialGraph
    name: str
    key: Key
    prefer: tuple[str, ...]
    frozen: bool
    scope: "_Scope | None" = None
    lr_scale: float = 1.0
    original: str | None = None
    """For a layer that `shared` reuses, the full name of its first use."""

    def add(self, layer: Layer, *sources: Node, part: str = "") -> Node:
        """Check `layer` against its sources, and append it as `NAME` or `NAME.PART`."""
        here = self.part(part)
        name = here.name
        if name in self.draft.nodes:
            raise _make_name_error(name)
        if len(self.draft.nodes) >= MAX_NODES:
            raise InputError(f"the network has over {MAX_NODES:,} layers", fix="use fewer repeats")
        _check_codes(layer, sources)
        input_shapes = tuple(source.shape for source in sources)
        shape = tuple(layer.output_shape(*input_shapes))
        timeline = _find_timeline(name, layer, sources) if is_ragged(shape) else None
        names = tuple(source.name for source in sources)
        node = Node(
            name,
            layer,
            names,
            input_shapes,
            shape,
            timeline,
            self.prefer,
            self.frozen,
            self.key,
            self.lr_scale,
        )
        if here.original is not None and node.params:
            node = _share_tensors(node, self.draft.nodes[here.original].owner)
        self.draft.nodes[name] = node
        return node

    def part(self, name: str) -> "Site":
        if not name:
            return self
        return replace(self, name=f"{self.name}.{name}", original=self.original and f"{self.original}.{name}")

    def stack(self, layers: Sequence[Layer], source: Node, *, option: str) -> Node:
        """Place a nested list of layers under this site's name, and return the last one's node.

        `option` names the option that holds the list. Inside the list, `from: input` reads `source`.
        """
        return _Scope(layers, replace(self, key=(*self.key, option)), source).place_all()

    def ancestors(self, node: Node) -> list[Node]:
        """A node and all that it depends on, in running order."""
        placed = Graph(tuple(self.draft.nodes.values()), {})
        names = placed.ancestors([node.name])
        return [each for each in placed if each.name in names]

    def read(self, name: str) -> Node:
        assert self.scope is not None
        return self.scope.lookup(name)

    def rerun(self, name: str, *sources: Node) -> Node:
        """Place the layer called `name` again, on other sources and with the same weights."""
        assert self.scope is not None
        layer, first = self.scope.declaration(name)
        _check_arity(layer, len(sources))
        return layer.place(replace(self, scope=first.scope, original=first.name), *sources)


class _Scope:
    """One list of layers, whose members refer to each other by name and in any order."""

    def __init__(self, layers: Sequence[Layer], site: Site, source: Node | None = None) -> None:
        self.layers = layers
        self.site = site
        self.source = source
        self.indices = {str(layer.name): index for index, layer in enumerate(layers)}
        self.placed: dict[str, Node | None] = {}
        self.open: list[str] = []

    def place_all(self) -> Node:
        """Place every layer that can be placed, and give the last."""
        for name in self.indices:
            try:
                self.lookup(name)
            except _Skipped:
                continue
        return self.lookup(str(self.layers[-1].name))

    def lookup(self, name: str) -> Node:
        if name in self.open:
            loop = " -> ".join([*self.open[self.open.index(name) :], name])
            raise InputError(f"is part of a cycle: {loop}", fix="change one `from` in it", key=("from",))
        if name not in self.placed:
            self.placed[name] = self._find(name)
        if (node := self.placed[name]) is None:
            raise _Skipped
        return node

    def _find(self, name: str) -> Node | None:
        draft, owner = self.site.draft, name.partition(".")[0]
        if name in self.indices:
            index = self.indices[name]
            return self._place(self.layers[index], name, (*self.site.key, index), index)
        if name == "input" and self.source is not None:
            return self.source
        if self.site.scope is None and name in draft.inputs:
            return self._place(draft.inputs[name], name)
        if self.site.scope is None and name in draft.summaries:
            return self._place(draft.summaries[name], name)
        if owner in self.indices:
            self.lookup(owner)
            if part := draft.nodes.get(self._qualify(name)):
                return part
        elif self.site.scope is not None and self.site.scope.knows(name):
            return self.site.scope.lookup(name)
        raise InputError(
            f"reads `{name}`, which does not exist", fix=suggestion(name, self._list_names()), key=("from",)
        )

    def declaration(self, name: str) -> tuple[Layer, Site]:
        """Find the declared layer `name` in this scope or an enclosing one, place it, and return it with its site."""
        declared, outermost = self.site.draft.declared, name.partition(".")[0]
        if outermost not in self.indices and self.site.scope is not None and self.site.scope.knows(name):
            return self.site.scope.declaration(name)
        if outermost in self.open:
            raise InputError(f"is itself a part of `{outermost}`", fix="name another layer", key=("layer",))
        if outermost in self.indices:
            self.lookup(outermost)
        if outermost not in self.indices or self._qualify(name) not in declared:
            fix = suggestion(name, [*self.indices, *(each for each in declared if declared[each][1].key)])
            raise InputError(f"there is no layer `{name}`", fix=fix, key=("layer",))
        layer, site = declared[self._qualify(name)]
        if any(isinstance(each, Input | Output) for each in nested_layers([layer])):
            fix = "share the layers between them, and give each use its own"
            raise InputError("inputs, outputs and heads cannot be shared", fix=fix, key=("layer",))
        return layer, site

    def knows(self, name: str) -> bool:
        return name in self._list_names() or name.partition(".")[0] in self._list_names()

    def _list_names(self) -> list[str]:
        if self.site.scope is not None:
            return ["input", *self.indices, *self.site.scope._list_names()]
        draft = self.site.draft
        return [*self.indices, *draft.inputs, *draft.nodes, *draft.summaries]

    def _qualify(self, name: str) -> str:
        return f"{self.site.name}.{name}" if self.site.name else name

    def _place(self, layer: Layer, name: str, key: Key = (), index: int = 0) -> Node | None:
        outer = self.site
        prefer = tuple(layer.engine or outer.prefer)
        frozen, lr_scale = outer.frozen or layer.frozen, outer.lr_scale * layer.lr_scale
        original = outer.original and f"{outer.original}.{name}"
        site = Site(outer.draft, self._qualify(name), key, prefer, frozen, self, lr_scale, original)
        outer.draft.declared[site.name] = layer, site
        sources: list[Node] = []
        self.open.append(name)
        try:
            if key and outer.scope is None and name in outer.draft.inputs and not isinstance(layer, Input):
                raise _make_name_error(name)
            sources = [self.lookup(source) for source in self._list_source_names(layer, index)]
            return layer.place(site, *sources)
        except _Skipped:
            return None
        except InputError as error:
            found = " and ".join(f"{source.shape} from `{source.name}`" for source in sources)
            for mistake in error.mistakes:
                problem = f"{site.name} ({layer.type_name}): {mistake.problem}" + (
                    f"; got {found}" if found else ""
                )
                outer.draft.mistakes.append(Mistake(problem, mistake.fix, key + mistake.key))
            return None
        finally:
            self.open.pop()

    def _list_source_names(self, layer: Layer, index: int) -> list[str]:
        _, most = layer.arity
        names = (
            layer.sources if layer.sources is not None else [self._find_default_source(index)] if most else []
        )
        _check_arity(layer, len(names))
        return names

    def _find_default_source(self, index: int) -> str:
        """What a layer without `from` reads: the nearest earlier layer that is no output, or else the input."""
        for layer in reversed(self.layers[:index]):
            if not isinstance(layer, Output):
                return str(layer.name)
        inputs = self.site.draft.inputs
        if self.source is not None:
            return "input"
        if summaries := self.site.draft.summaries:
            return next(iter(summaries))
        if len(inputs) == 1:
            return next(iter(inputs))
        fix = f"add `from:` with one of {listing(inputs)}" if inputs else "start with an `input` layer"
        raise InputError("it is not clear what this layer reads", fix=fix)


def wire(
    layers: Sequence[Layer],
    inputs: Mapping[str, Input],
    targets: Mapping[str, Target] | None = None,
    prefer: tuple[str, ...] = AUTO,
) -> Graph:
    """Build the graph of `layers`. Raise one `InputError` with all independent mistakes, keyed by layer index."""
    targets = targets or {}
    draft, last = _draft_graph(layers, inputs, targets, prefer)
    draft.mistakes.raise_any()
    assert last is not None
    graph = Graph(tuple(draft.nodes.values()), draft.outputs or {str(layers[-1].name): last.name}, targets)
    _check_bindings(graph)
    return expose_loss_layers(graph)


def placeable_nodes(
    layers: Sequence[Layer], inputs: Mapping[str, Input], targets: Mapping[str, Target]
) -> list[Node]:
    """Wire the layers that have no mistake, and return their nodes without raising for the others."""
    return list(_draft_graph(layers, inputs, targets, AUTO)[0].nodes.values())


def _draft_graph(
    layers: Sequence[Layer],
    inputs: Mapping[str, Input],
    targets: Mapping[str, Target],
    prefer: tuple[str, ...],
) -> tuple[_PartialGraph, Node | None]:
    named = {layer.target for layer in nested_layers(layers) if isinstance(layer, Output)}
    draft = _PartialGraph(inputs, targets, [target for target in targets if target not in named])
    try:
        return draft, _Scope(layers, Site(draft, "", (), prefer, frozen=False)).place_all()
    except _Skipped:
        return draft, None


def _make_name_error(name: str) -> InputError:
    return InputError(f"the name `{name}` is taken by an input", fix="give the layer another `name`")


def _check_arity(layer: Layer, count: int) -> None:
    fewest, most = layer.arity
    if not fewest <= count <= most:
        wanted = f"{fewest} or more inputs" if most > fewest else counted(fewest, "input")
        fix = "list them, as in `from: [a, b]`" if most > 1 else "correct its `from`"
        raise InputError(f"takes {wanted}, not {count}", fix=fix, key=("from",))


def _share_tensors(node: Node, owner: Node) -> Node:
    """Return `node` set to use the stored tensors of `owner`, after checking that their shapes agree."""
    own, stored = ({name: param.shape for name, param in each.params.items()} for each in (node, owner))
    if own != stored:
        shapes = " and ".join(map(str, owner.input_shapes))
        problem = (
            f"the weights of `{owner.name}`, made for {shapes} from {listing(owner.sources)}, do not fit"
        )
        raise InputError(problem, fix="give both uses inputs with the same features")
    return replace(node, shares=owner, frozen=owner.frozen, lr_scale=owner.lr_scale)


def _check_codes(layer: Layer, sources: Sequence[Node]) -> None:
    for source in sources:
        holds_codes = isinstance(source.layer, Input) and source.layer.levels is not None
        if holds_codes and not layer.takes_codes:
            raise InputError("needs numbers, not category codes", fix="put an `embedding` layer before it")


def _find_timeline(name: str, layer: Layer, sources: Sequence[Node]) -> str:
    followed = sources[:1] if isinstance(layer, ReadsSeparateSequences) else sources
    timelines = {source.timeline for source in followed if source.timeline is not None}
    if len(timelines) > 1:
        raise InputError(
            "joins sequences whose lengths can differ", fix="put a `global_pool` after each, then join those"
        )
    if isinstance(layer, Input):
        return layer.aligned_with or name
    return timelines.pop() if layer.length_rule() == (-1, 1) else name


def _check_bindings(graph: Graph) -> None:
    mistakes = Mistakes()
    owners: dict[tuple[str, object], Node] = {}
    for node in graph:
        if not isinstance(node.layer, Input | Output):
            continue
        for option in ("id", "target"):
            value = getattr(node.layer, option, None)
            first = owners.setdefault((f"{isinstance(node.layer, Input)}.{option}", value), node)
            if value is not None and first is not node:
                problem = f"{node}: `{first.name}` already has the {option} `{value}`"
                mistakes.append(Mistake(problem, f"give each its own `{option}`", (*node.key, option)))
    trained = {node.layer.target for node in graph if isinstance(node.layer, Output)}
    for target in graph.targets:
        if target not in trained:
            mistakes.append(Mistake(f"no layer predicts `{target}`", "end the network with `- head`"))
    mistakes.raise_any()
