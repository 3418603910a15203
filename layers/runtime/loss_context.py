"""Collects the data fields, layer outputs and lengths that a custom loss asks for from a batch."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from layers.graph import FieldPlace, Graph, Node
from layers.kinds.boundary.spec import Scored
from layers.loss_sources import find_loss_timelines, output_for_loss
from layers.runtime.batch import Batch, Steps
from layers.runtime.loss_batch import LossContext
from layers.tasks.own_loss import LossCode


class ContextReader:
    """Makes the `LossContext` of one head. It runs none of the user's code."""

    def __init__(self, graph: Graph, head: Node, scored: Scored, loss: LossCode) -> None:
        self._fields = {name: graph.loss_fields[name] for name in loss.fields}
        self._layers = {name: graph[graph.outputs[output_for_loss(name)]] for name in loss.layers}
        self._members = scored.members
        self._target_timeline = scored.task.target.timeline
        timelines = find_loss_timelines(graph, head, scored, loss)
        self._timeline = timelines[0] if len(timelines) == 1 else None

    def read(
        self, batch: Batch, outputs: Mapping[str, Tensor], timelines: Mapping[str, Steps]
    ) -> LossContext:
        """Build the loss context of `batch`. `outputs` and `timelines` are the results of `Network.run_with_steps`."""
        steps = {**batch.steps, **timelines}
        fields = {
            name: self._by_entry(_field_values(batch, place), place.timeline, steps)
            for name, place in self._fields.items()
        }
        layers = {
            name: self._by_entry(outputs[output_for_loss(name)], node.timeline, steps)
            for name, node in self._layers.items()
        }
        if self._timeline is None:
            return LossContext(None, fields, layers)
        sequences = steps[self._timeline]
        return LossContext(sequences.lengths.to(sequences.device), fields, layers)

    def for_member(self, context: LossContext, member: int) -> LossContext:
        """Return the context for one ensemble member. Layers inside the ensemble keep only that member's features."""
        layers = dict(context.layers)
        for name, node in self._layers.items():
            if node.members == self._members:
                layers[name] = layers[name].chunk(self._members, -1)[member]
        return replace(context, layers=layers)

    def _by_entry(self, values: Tensor, timeline: str | None, steps: Mapping[str, Steps]) -> Tensor:
        """Rearrange `values` to one row for each sample, or for each step if the target is per step.

        If `timeline` is set, `values` holds the packed steps of that sequence.
        """
        if self._target_timeline is None:
            return values if timeline is None else steps[timeline].pad(values)
        return values[steps[self._target_timeline].owners] if timeline is None else values.squeeze(1)


def _field_values(batch: Batch, place: FieldPlace) -> Tensor:
    """Extract one data field from a batch, as int64 for codes and as floats otherwise. A sequence stays packed."""
    if place.is_target:
        values = batch.targets[place.source]
        values = values if place.timeline is None else values.unsqueeze(1)
    else:
        values = batch.inputs[place.source]
    if place.column is not None:
        values = values[..., place.column]
    if place.holds_codes:
        return values.long()
    return values if values.is_floating_point() else values.float()
