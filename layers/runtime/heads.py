"""The trained outputs of a network, each bound to the objective of its task."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from layers.graph import Node
from layers.kinds.boundary.spec import Scored
from layers.runtime.batch import Batch, Steps
from layers.runtime.loss_batch import NO_CONTEXT, LossBatch, LossContext
from layers.runtime.loss_context import ContextReader
from layers.runtime.network import Network
from layers.runtime.objective import DecodingObjective, ForwardPass, objective_for
from layers.runtime.own_loss import OwnLoss
from layers.tasks.base import DecodedTask


class Inferred(NamedTuple):
    entries: Tensor
    losses: Tensor | None = None
    """`(samples, 2)`: each loss and its weight in the mean, if they cannot be computed from the entries."""


class TrainedOutput:
    """An output of a network, with the objective of its target.

    Create it after the target's statistics are precomputed, since an objective may read them only once. The mean loss
    is `loss_sum / loss_weight`. `loss_weight` needs no forward pass, so a batch can be run in parts that add up.
    """

    def __init__(self, network: Network, name: str, node: Node, layer: Scored) -> None:
        self.name = name
        self.node = node
        self.layer = layer
        self._network = network
        self.objective = objective_for(layer.task, network.weights(node.name))
        own = layer.loss.own
        self._reader = None if own is None else ContextReader(network.graph, node, layer, own)

    def entries(self, y: Tensor) -> Tensor:
        """Reshape the network's output to `(entries, width)`. In training, each member of an ensemble has its own
        rows.
        """
        width = self.layer.task.width
        y = y if y.shape[1:] == (width,) else y.reshape(-1, width)
        y = y.float() if y.dtype == torch.bfloat16 else y  # a sum of many losses needs more bits
        return y.clamp(min=torch.finfo(y.dtype).tiny).log() if self.layer.probabilities else y

    def read_context(
        self, batch: Batch, outputs: Mapping[str, Tensor], timelines: Mapping[str, Steps]
    ) -> LossContext:
        """Collect the lengths, fields and layer outputs that this head's custom loss asks for.

        `outputs` and `timelines` are the results of `Network.run_with_steps` on `batch`.
        """
        return NO_CONTEXT if self._reader is None else self._reader.read(batch, outputs, timelines)

    def infer(
        self, batch: Batch, outputs: Mapping[str, Tensor], timelines: Mapping[str, Steps], beam: int
    ) -> Inferred:
        """Give what is kept of the network's results on `batch`. `beam` is the width of any search for answers."""
        return Inferred(self.entries(outputs[self.name]))

    def infer_constant(self, target: Tensor) -> Inferred:
        """Give the best output that ignores the inputs, for each entry of `target`."""
        return Inferred(self.objective.constant_output().to(self._network.device).expand(len(target), -1))

    def predict(self, entries: Tensor) -> Tensor:
        """Put inferred entries in the user's terms, such as probabilities or prices."""
        return self.objective.predict(entries)

    def losses(self, batch: LossBatch) -> Tensor:
        """The loss of each row of `batch.values`, before the weights of the rows are applied."""
        members, is_per_member = self.layer.members, len(batch.values) > len(batch.target)
        if self._reader is None:
            target = batch.target.repeat_interleave(members, 0) if is_per_member else batch.target
            return self.objective.losses(batch.values, target)
        own = self._network.own_losses[self.layer.target]
        if own.keywords and members > 1:
            return self._losses_by_member(batch, own, self._reader)
        if is_per_member:
            batch = replace(batch, target=batch.target.repeat_interleave(members, 0))
        return own.losses(batch, self.objective)

    def _losses_by_member(self, batch: LossBatch, own: OwnLoss, reader: ContextReader) -> Tensor:
        """Call the user's loss once for each member of an ensemble, so that it sees the shapes of a single network.

        Outside training the members' values are averaged already, and so their losses are averaged too.
        """
        members, is_per_member = self.layer.members, len(batch.values) > len(batch.target)
        losses = []
        for member in range(members):
            values = batch.values[member::members] if is_per_member else batch.values
            context = reader.for_member(batch.context, member)
            losses.append(own.losses(replace(batch, values=values, context=context), self.objective))
        by_member = torch.stack(losses, 1)
        return by_member.flatten() if is_per_member else by_member.mean(1)

    def loss_sum(self, batch: LossBatch) -> Tensor:
        """The weighted sum of the losses of a batch's entries, and in training of all an ensemble's members."""
        losses, weights = self.losses(batch), batch.weights
        if weights is None:
            return losses.sum()
        if len(losses) > len(weights):
            weights = weights.repeat_interleave(self.layer.members)
        return (losses * weights.to(losses.dtype)).sum()

    def loss_weight(self, target: Tensor, weights: Tensor | None) -> float:
        """The total weight of a target's samples or steps: the divisor of the mean loss, for each ensemble member."""
        own = self.objective.loss_weights(target)
        if own is None:
            return len(target) if weights is None else float(weights.sum())
        return float((own.double() if weights is None else own * weights).sum())


class DecodedOutput(TrainedOutput):
    """The output of a `DecodedTask`. Its entries are the network's steps, and it has one loss for each sample."""

    objective: DecodingObjective[DecodedTask]

    def read_context(
        self, batch: Batch, outputs: Mapping[str, Tensor], timelines: Mapping[str, Steps]
    ) -> LossContext:
        if self.node.timeline is None:
            return LossContext(torch.full((batch.size,), self.node.shape[0] or 0))
        return LossContext(timelines[self.node.timeline].lengths)

    def losses(self, batch: LossBatch) -> Tensor:
        assert batch.context.lengths is not None
        return self.objective.sequence_losses(batch.values, batch.context.lengths, batch.target)

    def infer(
        self, batch: Batch, outputs: Mapping[str, Tensor], timelines: Mapping[str, Steps], beam: int
    ) -> Inferred:
        """Search for the answer of each sample, and measure its loss if the batch has the target."""
        steps, context = self.entries(outputs[self.name]), self.read_context(batch, outputs, timelines)
        assert context.lengths is not None
        answers = self.objective.decode(
            steps, context.lengths, ForwardPass(self._network, outputs, timelines), beam
        )
        if (target := batch.targets.get(self.layer.target)) is None:
            return Inferred(answers)
        return Inferred(
            answers, self._weigh(self.losses(LossBatch(steps.double(), target, None, context)), target)
        )

    def infer_constant(self, target: Tensor) -> Inferred:
        target = target.to(self._network.device)
        answers = self.objective.decode_constant().to(target.device).expand(len(target), -1)
        return Inferred(answers, self._weigh(self.objective.constant_losses(target), target))

    def predict(self, entries: Tensor) -> Tensor:
        return entries

    def _weigh(self, losses: Tensor, target: Tensor) -> Tensor:
        """Give `(samples, 2)`: each loss with its weight in the mean, or zeros where the target cannot be learnt."""
        shares = self.objective.loss_weights(target)
        pairs = torch.stack([losses, torch.ones_like(losses) if shares is None else shares.to(losses)], 1)
        return torch.where(self.objective.can_learn(target)[:, None], pairs, 0)


def find_trained_outputs(network: Network) -> dict[str, TrainedOutput]:
    """The outputs of a network that have a target, by the name of that target."""
    graph = network.graph
    return {
        layer.target: (DecodedOutput if isinstance(layer.task, DecodedTask) else TrainedOutput)(
            network, name, graph[source], layer
        )
        for name, source in graph.outputs.items()
        if isinstance(layer := graph[source].layer, Scored)
    }


def start_heads_at_priors(network: Network, keep: Collection[str] = ()) -> None:
    """Set the bias of each head that is not in `keep`, so that it starts at the training average."""
    for output in find_trained_outputs(network).values():
        if output.layer.ends_head and (head := network.graph.weights_before(output.node).name) not in keep:
            network.load_weights(head, bias=output.objective.starting_bias().repeat(output.layer.members))
