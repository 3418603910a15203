"""A stock `torch.optim` class, or the user's own, over groups of weights."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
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


def collect_trainable_weights(network: Network) -> dict[str, nn.Parameter]:
    """The weights that training updates, named as `LAYER.TENSOR`."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned().owners
        for name, tensor in network.weights(node.name).items()
        if isinstance(tensor, nn.Parameter) and tensor.requires_grad
    }


class OptimizerFactory:
    """Makes a run's optimizer when Lightning asks. A user's own class is imported at once, while that is allowed."""

    def __init__(self, config: AnyOptimizer) -> None:
        self.no_decay = config.no_decay
        self.label = None
        if isinstance(config, OwnOptimizer):
            maker = config.maker("optimizer")
            self.make: Callable[..., Optimizer] = maker
            self.label = maker.label
        else:
            options = config.model_dump(exclude={"type", "no_decay"})
            # Without momentum there is nothing to look ahead along, and torch refuses.
            if "nesterov" in options:
                options["nesterov"] &= options["momentum"] > 0
            self.make = partial(STOCK[config.type], **options)

    def __call__(self, network: Network) -> Optimizer:
        """Make the optimizer, with a group of weights for each `lr_scale`, with and without decay."""
        members = defaultdict(list)
        for node in network.graph.pruned().owners:
            for name, tensor in network.weights(node.name).items():
                if tensor.requires_grad:
                    is_spared = any(is_named(each, node, name) for each in self.no_decay)
                    members[node.lr_scale, is_spared].append(tensor)
        kinds = sorted(members, key=lambda kind: (kind[0] != 1, kind))
        groups: list[dict[str, Any]] = [
            {"params": members[scale, is_spared], **({"weight_decay": 0.0} if is_spared else {})}
            for scale, is_spared in kinds
        ]
        # A user's optimizer may take nothing but tensors.
        optimizer = self.make(groups[0]["params"] if kinds == [(1, False)] else groups)
        if not isinstance(optimizer, Optimizer):
            problem = f"{self.label} made a {type(optimizer).__name__}"
            raise InputError(problem, fix="name a subclass of `torch.optim.Optimizer`")
        for group, (scale, _) in zip(optimizer.param_groups, kinds, strict=False):
            if scale != 1:
                group["lr"] *= scale
        return optimizer if self.label is None else attach_label(optimizer, self.label)


def collect_state_by_name(optimizer: Optimizer, weights: Mapping[str, Tensor]) -> dict[str, dict[str, Any]]:
    """The optimizer's state for each weight, by the weight's name. Names, unlike indices, outlast a change of the
    groups.
    """
    state = optimizer.state_dict()["state"]
    return {name: state[index] for name, index in _find_indices(optimizer, weights).items() if index in state}


def load_state_by_name(
    optimizer: Optimizer, weights: Mapping[str, Tensor], state: Mapping[str, dict[str, Any]]
) -> None:
    indices = _find_indices(optimizer, weights)
    # Stored weights may share a counter.
    by_index = {indices[name]: deepcopy(own) for name, own in state.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": by_index})


def _find_indices(optimizer: Optimizer, weights: Mapping[str, Tensor]) -> dict[str, int]:
    """The index by which the optimizer knows each of the named weights."""
    names = {id(tensor): name for name, tensor in weights.items()}
    held = (tensor for group in optimizer.param_groups for tensor in group["params"])
    return {names[id(tensor)]: index for index, tensor in enumerate(held)}
