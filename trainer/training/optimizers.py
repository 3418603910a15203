"""A stock `torch.optim` class, or the user's own, over groups of weights."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from layers.errors import InputError
from layers.runtime.network import Network
from layers.user_code.failures import attach_label
from trainer.config.optimization import AnyOptimizer, OwnOptimizer
from trainer.job.weights import is_named

STOCK: dict[str, Callable[..., Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
}

LAYER_SCALE = "layer_scale"
"""The key under which a group of weights notes its layers' `lr_scale`. A group that a callback adds has none."""

GroupKind = tuple[float, bool]
"""The `lr_scale` of a group's weights, and whether they are spared the decay."""


def collect_weights(network: Network) -> dict[str, nn.Parameter]:
    """The weights that an output depends on, frozen or not, named as `LAYER.TENSOR`."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned().owners
        for name, tensor in network.weights(node.name).items()
        if isinstance(tensor, nn.Parameter)
    }


def collect_trainable_weights(network: Network) -> dict[str, nn.Parameter]:
    """The weights that training updates, named as `LAYER.TENSOR`."""
    return {name: tensor for name, tensor in collect_weights(network).items() if tensor.requires_grad}


class OptimizerFactory:
    """Makes a run's optimizer when Lightning asks. A user's own class is imported at once, while that is allowed."""

    def __init__(self, config: AnyOptimizer) -> None:
        self.no_decay = config.no_decay
        self.label = None
        self.takes_rate = True
        """Whether the optimizer has an argument `lr`."""
        if isinstance(config, OwnOptimizer):
            maker = config.maker("optimizer")
            self.make: Callable[..., Optimizer] = maker
            self.label = maker.label
            parameters = config.parameters() or {}
            self.takes_rate = "lr" in parameters or any(
                each.kind == each.VAR_KEYWORD for each in parameters.values()
            )
        else:
            options = config.model_dump(exclude={"type", "no_decay"})
            # Without momentum there is nothing to look ahead along, and torch refuses.
            if "nesterov" in options:
                options["nesterov"] &= options["momentum"] > 0
            self.make = partial(STOCK[config.type], **options)

    def use_rate(self, rate: float) -> None:
        """Make optimizers with this learning rate from now on."""
        self.make = partial(self.make, lr=rate)

    def group_weights(self, network: Network, names: Collection[str]) -> dict[GroupKind, dict[str, Any]]:
        """Put the named weights into a group for each `lr_scale`, with and without decay. Those of scale 1 lead."""
        members = defaultdict(list)
        for node in network.graph.pruned().owners:
            for name, tensor in network.weights(node.name).items():
                if f"{node.name}.{name}" in names:
                    is_spared = any(is_named(each, node, name) for each in self.no_decay)
                    members[node.lr_scale, is_spared].append(tensor)
        return {
            (scale, is_spared): {
                "params": members[scale, is_spared],
                **({"weight_decay": 0.0} if is_spared else {}),
            }
            for scale, is_spared in sorted(members, key=lambda kind: (kind[0] != 1, kind))
        }

    def __call__(self, network: Network) -> Optimizer:
        """Make the optimizer of the weights that are trainable now."""
        by_kind = self.group_weights(network, collect_trainable_weights(network))
        kinds, groups = list(by_kind), list(by_kind.values())
        # A user's optimizer may take nothing but tensors.
        optimizer = self.make(groups[0]["params"] if kinds == [(1, False)] else groups)
        if not isinstance(optimizer, Optimizer):
            problem = f"{self.label} made a {type(optimizer).__name__}"
            raise InputError(problem, fix="name a subclass of `torch.optim.Optimizer`")
        for group, (scale, _) in zip(optimizer.param_groups, kinds, strict=False):
            group[LAYER_SCALE] = scale
            if scale != 1:
                group["lr"] *= scale
        return optimizer if self.label is None else attach_label(optimizer, self.label)


def collect_all_tensors(network: Network) -> dict[str, Tensor]:
    """The stored tensors of all layers, whether an output depends on them or not, named as `LAYER.TENSOR`."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.owners
        for name, tensor in network.weights(node.name).items()
    }


def name_held_weights(optimizer: Optimizer, network: Network) -> dict[str, Tensor]:
    """Name the optimizer's weights, in its order. Those that a callback brought along are numbered."""
    names = {id(tensor): name for name, tensor in collect_all_tensors(network).items()}
    numbers = count(1)
    held = (tensor for group in optimizer.param_groups for tensor in group["params"])
    return {names.get(id(tensor)) or f"a callback's weight {next(numbers)}": tensor for tensor in held}


def collect_state_by_name(optimizer: Optimizer, network: Network) -> dict[str, dict[str, Any]]:
    """The optimizer's state for each weight, by the weight's name. Names, unlike indices, outlast a change of the
    groups.
    """
    state = optimizer.state_dict()["state"]
    return {
        name: state[index]
        for index, name in enumerate(name_held_weights(optimizer, network))
        if index in state
    }


def load_state_by_name(optimizer: Optimizer, network: Network, state: Mapping[str, dict[str, Any]]) -> None:
    indices = {name: index for index, name in enumerate(name_held_weights(optimizer, network))}
    # Stored weights may share a counter.
    by_index = {indices[name]: deepcopy(own) for name, own in state.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": by_index})
