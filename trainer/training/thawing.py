"""Following the callbacks that freeze and thaw weights during a fit, so that whatever is thawed learns."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from layers.base import CostlyLayer
from layers.errors import InputError
from layers.runtime.network import Network
from trainer.errors import RunError
from trainer.training.distributed import Distributed
from trainer.training.optimizers import (
    LAYER_SCALE,
    OptimizerFactory,
    collect_all_tensors,
    collect_weights,
    name_held_weights,
)
from trainer.training.schedules import RateSchedule

BACKBONE = "backbone"


class Thawing:
    """Gives an optimizer the weights that come to require gradients. Make it before DDP wraps the network."""

    def __init__(self, network: Network, factory: OptimizerFactory) -> None:
        self.network = network
        self.factory = factory
        self._unknown_to_ddp = {
            name for name, each in collect_weights(network).items() if not each.requires_grad
        }
        self._weights: dict[str, nn.Parameter] = {}
        self._seen: object = None
        self.trainable: dict[str, nn.Parameter] = {}
        """The weights that require gradients and that the optimizer holds, as of the last `follow`."""

    def follow(self, schedule: RateSchedule) -> bool:
        """Hand any newly thawed weights to the schedule's optimizer. Say whether anything has changed."""
        optimizer = schedule.optimizer
        self._weights = self._weights or collect_weights(self.network)
        if self._describe(optimizer) == self._seen:
            return False
        declined = self._find_declined(optimizer)
        wanted = {
            name: each
            for name, each in self._weights.items()
            if each.requires_grad and id(each) not in declined
        }
        lacking = wanted.keys() - name_held_weights(optimizer, self.network)
        for (scale, _), group in self.factory.group_weights(self.network, lacking).items():
            schedule.add_group(group, scale)
        self.network.environment.thawed |= {
            node.name
            for node in self.network.graph.owners
            if node.frozen and any(each.requires_grad for each in self.network.weights(node.name).values())
        }
        self.trainable, self._seen = wanted, self._describe(optimizer)
        return True

    def _describe(self, optimizer: Optimizer) -> object:
        return [each.requires_grad for each in self._weights.values()], len(optimizer.param_groups)

    def _find_declined(self, optimizer: Optimizer) -> set[int]:
        """The ids of the weights that `BaseFinetuning` thaws but means to leave as they are, under `train_bn=False`.

        They are those of torch's batch norms, in a layer whose other weights a callback has given to the optimizer.
        """
        held = {id(each) for group in optimizer.param_groups for each in group["params"]}
        added = {
            id(each)
            for group in optimizer.param_groups
            if LAYER_SCALE not in group
            for each in group["params"]
        }
        layers = [find_layer_module(self.network, node.name) for node in self.network.graph.owners]
        return {
            id(weight)
            for layer in layers
            if layer is not None and not added.isdisjoint(map(id, layer.parameters()))
            for part in layer.modules()
            if isinstance(part, _BatchNorm)
            for weight in part.parameters()
        } - held

    def average_late_gradients(self, distributed: Distributed) -> None:
        """Average over the processes the gradients that DDP leaves out, since it found their weights frozen."""
        if distributed.is_alone:
            return
        for name, weight in self.trainable.items():
            if name in self._unknown_to_ddp:
                gradient = weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                distributed.sum_in_place(gradient)
                gradient.div_(distributed.world_size)


def describe_groups(optimizer: Optimizer, network: Network) -> dict[str, Any]:
    """Name the weights of each of the optimizer's groups, and those that require gradients, as plain data."""
    names = {id(tensor): name for name, tensor in name_held_weights(optimizer, network).items()}
    return {
        "members": [[names[id(tensor)] for tensor in group["params"]] for group in optimizer.param_groups],
        "trainable": [name for name, each in collect_weights(network).items() if each.requires_grad],
    }


def restore_groups(optimizer: Optimizer, network: Network, described: Mapping[str, Any]) -> None:
    """Thaw, freeze and group the weights as `describe_groups` found them. The groups' settings are loaded later."""
    trainable = set(described["trainable"])
    for name, weight in collect_weights(network).items():
        weight.requires_grad_(name in trainable)
    known = name_held_weights(optimizer, network) | collect_all_tensors(network)
    groups = optimizer.param_groups
    del groups[len(described["members"]) :]
    for index, names in enumerate(described["members"]):
        if lost := [name for name in names if name not in known]:
            fix = "let the callback add its own weights in `on_fit_start`, or put them in a `module` layer"
            raise RunError(f"the optimizer held {lost[0]}, which is no part of the network", fix)
        if index == len(groups):
            groups.append(dict(optimizer.defaults))
        groups[index]["params"] = [known[name] for name in names]


def find_layer_module(network: Network, name: str) -> nn.Module | None:
    """The torch module that holds the tensors of the layer or block `name`, if there is one."""
    module: nn.Module | None = network.layers
    for part in name.split("."):
        module = None if module is None else module._modules.get(part)
    return module


def find_backbone(network: Network) -> nn.Module:
    """Find what `BackboneFinetuning` thaws: the layer or block called `backbone`, or else the pretrained layers."""
    names = [node.name for node in network.graph.owners if isinstance(node.layer, CostlyLayer)]
    for candidates in ([BACKBONE], names):
        if modules := [each for name in candidates if (each := find_layer_module(network, name)) is not None]:
            return nn.ModuleList(modules)
    fix = f"give a layer or a block `name: {BACKBONE}`, or use a `pretrained` layer"
    raise InputError(
        "a callback asks for the network's backbone, and it has none", fix=fix, key=("callbacks",)
    )
