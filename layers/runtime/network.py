"""The network: it owns the weights, by layer name, and runs its graph in the mode of its environment."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from layers.base import Layer, Normal, Param, Uniform
from layers.environment import Environment, Mode
from layers.errors import InputError, suggestion
from layers.graph import Graph, Node
from layers.kinds.batch_norm.interface import folded
from layers.loss_sources import find_own_losses
from layers.passes.pipeline import optimized
from layers.runtime import diagnostics
from layers.runtime.batch import Batch, Steps
from layers.runtime.engines import Call, Choice
from layers.runtime.feeding import Feed, Outputs, pack_batch
from layers.runtime.operation import Weights
from layers.runtime.own_loss import OwnLoss
from layers.runtime.plan import Observer, Plan
from layers.runtime.precompute import sweep


class Network(nn.Module):
    """A graph with its weights, as a torch module. It starts in inferring mode."""

    def __init__(
        self, graph: Graph, dtype: torch.dtype | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.environment = Environment()
        super().__init__()
        self.environment.mode = Mode.INFERRING
        self.graph = graph
        self._anchor: Tensor  # follows `to`, so that a network without weights knows its place too
        self.register_buffer("_anchor", torch.empty(0, dtype=dtype), persistent=False)
        self._owners = {node.name: _make_owner(node, self.dtype) for node in graph.owners}
        self.layers = _nest_by_name(self._owners)
        self._plans: dict[bool, Plan] = {}
        self._shapes_logged = False
        self.to(device)
        self._current_plan()  # a layer that no engine accepts is an error now, not at the first batch

    @property
    def training(self) -> bool:
        """Whether the environment's mode is training. Torch's `train()` and `eval()` set the mode through this flag."""
        return self.environment.mode is Mode.TRAINING

    @training.setter
    def training(self, is_training: bool) -> None:
        self.environment.mode = Mode.TRAINING if is_training else Mode.INFERRING

    @cached_property
    def own_losses(self) -> dict[str, OwnLoss]:
        """The user's own losses, by target. They are made when first needed, so predicting runs none of their code."""
        return {layer.target: OwnLoss(code, layer.target) for _, layer, code in find_own_losses(self.graph)}

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def dtype(self) -> torch.dtype:
        return self._anchor.dtype

    def forward(self, inputs: Feed, lengths: Feed | None = None) -> Outputs:
        """Run on padded tensors, which are fed and fetched by name or by binding id."""
        plan = self._current_plan()
        values, timelines = plan.run_with_steps(pack_batch(self.graph, inputs, lengths, self.device))
        fill = math.nan if self.environment.track_gap_nans else 0.0
        for name, source in self.graph.outputs.items():
            if (timeline := self.graph[source].timeline) is not None:
                values[name] = timelines[timeline].pad(values[name], fill)
        return Outputs(values, self.graph)

    def run(self, batch: Batch, observe: Observer | None = None) -> dict[str, Tensor]:
        """Run on a packed batch, and give the outputs by name. Ragged outputs stay packed."""
        return self._current_plan().run(batch, observe)

    def run_with_steps(
        self, batch: Batch, observe: Observer | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Steps]]:
        """Run on a packed batch. Give the outputs, and the lengths of each timeline that the layers met."""
        return self._current_plan().run_with_steps(batch, observe)

    def precompute(
        self, batches: Iterable[Batch | Feed | tuple[Feed, Feed]], keep: Collection[str] = ()
    ) -> None:
        """Set the statistics of the precomputed layers that are not in `keep`.

        Each of `batches` is a `Batch`, a mapping of padded inputs, or a pair of such inputs and their lengths.
        """
        names = [node.name for node in self.graph.owners if node.is_precomputed and node.name not in keep]
        sweep(self, _Repacked(self, list(batches) if iter(batches) is batches else batches), names)

    def weights(self, layer: str) -> dict[str, Tensor]:
        """A layer's tensors by name, not copied. A layer that shares another's weights gives that layer's tensors."""
        if layer not in self.graph:
            raise InputError(f"there is no layer `{layer}`", fix=suggestion(layer, self._owners))
        owner = self.graph[layer].owner
        return {name: attrgetter(name)(self._owners[owner.name]) for name in owner.params}

    def flat_weights(self, layer: str) -> Tensor:
        """A copy of a layer's tensors, end to end. For an `rnn` this is CNTK's flat vector."""
        return torch.cat([tensor.detach().flatten() for tensor in self.weights(layer).values()])

    def load_weights(self, layer: str, *, flat: Any = None, **tensors: Any) -> None:
        """Copy values into some of a layer's tensors, or `flat` into all. Nothing changes unless all fit."""
        live = self.weights(layer)
        if flat is not None:
            vector, sizes = torch.as_tensor(flat, dtype=torch.float64), [t.numel() for t in live.values()]
            if vector.numel() != sum(sizes):
                raise InputError(
                    f"`{layer}` cannot take {vector.numel()} values", fix=f"give it {sum(sizes)}"
                )
            tensors = dict(zip(live, vector.flatten().split(sizes), strict=True)) | tensors
        values = {name: torch.as_tensor(value, dtype=torch.float64) for name, value in tensors.items()}
        for name, value in values.items():
            if name not in live:
                raise InputError(f"`{layer}` has no tensor `{name}`", fix=suggestion(name, live))
            if value.shape not in (live[name].shape, (live[name].numel(),)):
                fix = f"give it the shape {tuple(live[name].shape)}"
                raise InputError(f"`{name}` of `{layer}` cannot be {tuple(value.shape)}", fix=fix)
        with torch.no_grad():
            for name, value in values.items():
                live[name].copy_(value.reshape(live[name].shape))

    def load_published(self, keep: Collection[str] = ()) -> None:
        """Give each pretrained layer that is not in `keep` its published weights. Until then they are random."""
        for node in self.graph.owners:
            if node.name not in keep and (published := node.layer.published_weights(*node.input_shapes)):
                self.load_weights(node.name, **{name: published[name] for name in node.params})

    def is_fixed(self, layer: str, name: str, tensor: Tensor) -> bool:
        """Whether one of a layer's tensors is a published one that training leaves as it is."""
        return self.graph[layer].params[name].role == "fixed" and not tensor.requires_grad

    def snapshot(self) -> dict[str, dict[str, Tensor]]:
        """Copy every stored tensor to the host, by layer and name. Fixed published weights are not copied.

        The result is the same whichever engines run the layers.
        """
        return {
            node.name: {
                name: tensor.detach().to("cpu", copy=not self.is_fixed(node.name, name, tensor))
                for name, tensor in self.weights(node.name).items()
            }
            for node in self.graph.owners
            if node.params
        }

    def restore(self, snapshot: Mapping[str, Weights]) -> None:
        """Load the tensors of a `snapshot` into the layers that it names."""
        for layer, tensors in snapshot.items():
            self.load_weights(layer, **tensors)

    @property
    def engines(self) -> dict[str, Choice]:
        """The engine that each layer got."""
        return {each.node.name: each.choice for each in self.plan_for(training=True).operations}

    def prefer(self, engines: Mapping[str, tuple[str, ...]]) -> None:
        """Give the named layers other lists of engines."""
        nodes = tuple(replace(node, prefer=engines.get(node.name, node.prefer)) for node in self.graph)
        self.graph = replace(self.graph, nodes=nodes)
        self._plans.clear()

    def call(self, node: Node) -> Call[Layer]:
        """Make the `Call` that tells an engine about one layer, for the network's device and precision."""
        return Call(
            node.layer,
            node,
            self.environment,
            self.device,
            self.dtype,
            self.device,
            self._owners.get(node.owner.name),
        )

    def make_weights_getter(self, node: Node) -> Callable[[], Weights]:
        """A function that gives a layer's current tensors, with any batch norm that was folded into it applied."""
        weights = self.weights(node.name) if node.params else {}
        if node.folded is None:
            return lambda: weights
        return partial(folded, weights, node.folded.layer, self.weights(node.folded.name))

    def plan(self, graph: Graph, *, training: bool) -> Plan:
        """Optimise `graph`, which is this network's or a part of it, and make it ready to run."""
        return Plan(self, optimized(graph, training=training, on_cpu=self.device.type == "cpu"))

    def plan_for(self, training: bool) -> Plan:
        """The plan of the whole graph for training or for inferring. It is made once."""
        if training not in self._plans:
            self._plans[training] = self.plan(self.graph, training=training)
        return self._plans[training]

    def infer_by(self, plan: Plan) -> None:
        """Use `plan` for inferring, until the network is moved or its engines change."""
        self._plans[False] = plan

    def _current_plan(self) -> Plan:
        if self.environment.trace_level >= diagnostics.SHAPES and not self._shapes_logged:
            self._shapes_logged = True
            for node in self.graph:
                diagnostics.log.info("%s: %s -> %s", node, ", ".join(map(str, node.input_shapes)), node.shape)
        return self.plan_for(self.environment.mode is Mode.TRAINING)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Drop the plans when torch moves or casts the network, since they hold tensors and engine choices."""
        self._plans.clear()
        super()._apply(fn, recurse)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave the plans out of a copy or a pickle, which would otherwise run on the original's tensors."""
        return {**super().__getstate__(), "_plans": {}}


class _Repacked:
    """Turns the batches that `precompute` takes into packed ones. It can be iterated any number of times."""

    def __init__(self, network: Network, batches: Iterable[Batch | Feed | tuple[Feed, Feed]]) -> None:
        self.network = network
        self.batches = batches

    def __iter__(self) -> Any:
        for batch in self.batches:
            if isinstance(batch, Batch):
                yield batch
            else:
                inputs, lengths = (batch, None) if isinstance(batch, Mapping) else batch
                yield pack_batch(self.network.graph, inputs, lengths, self.network.device)


def _nest_by_name(owners: Mapping[str, nn.Module]) -> nn.Module:
    """Nest the layers' modules by the parts of their names, so that `state_dict` has keys such as
    `layers.hidden.weight`.
    """
    root = nn.Module()
    for name in sorted(owners, key=lambda name: name.count(".")):
        *outer, last = name.split(".")
        parent = root
        for part in outer:  # `add_module` would refuse a layer or a field called `type` or `training`
            parent = cast(nn.Module, parent._modules.setdefault(part, nn.Module()))
        parent._modules[last] = owners[name]
    return root


def _make_owner(node: Node, dtype: torch.dtype) -> nn.Module:
    """Make the torch module that holds a layer's tensors, with their starting values."""
    if (module := node.layer.module(*node.input_shapes)) is not None:
        return module.to(dtype).requires_grad_(False) if node.frozen else module.to(dtype)
    owner = nn.Module()
    for name, param in node.params.items():
        tensor = _draw_initial(param).to(torch.float64 if param.double else dtype)
        if param.role == "learnt":
            owner.register_parameter(name, nn.Parameter(tensor, requires_grad=not node.frozen))
        else:
            owner.register_buffer(name, tensor)
    return owner


def _draw_initial(param: Param) -> Tensor:
    """Draw a tensor's starting values. Drawing in float32 on the host gives one start at any precision and on any
    device.
    """
    match param.init:
        case Uniform(bound):
            return torch.empty(param.shape, dtype=torch.float32).uniform_(-bound, bound)
        case Normal(deviation):
            return torch.empty(param.shape, dtype=torch.float32).normal_(0, deviation)
        case value:
            return torch.full(param.shape, value, dtype=torch.float64)
