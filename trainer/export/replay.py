"""Exporting a task that revises its predictions: the model runs on each sample's precedents too, in a larger batch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from layers.export.builder import Array, OnnxBuilder
from layers.export.tracing import Tensors
from layers.runtime.objective import Objective, RevisingObjective
from layers.tasks.base import OnnxOutput, Task
from layers.tasks.revision import RevisedTask, count_precedents
from trainer.dataset.abilities import Cut, Replay, Replays
from trainer.inference.model import Model
from trainer.inputs.ports import Port


def find_replay(model: Model, tasks: Mapping[str, Task]) -> Replay | None:
    """Describe the precedents that an exported model must predict too, or give None if no task needs any."""
    count = max(map(count_precedents, tasks.values()))
    return (
        model.loader.plan_replay(model.encoding, count)
        if count and isinstance(model.loader, Replays)
        else None
    )


@dataclass(frozen=True)
class OnnxReplay:
    """Writes a replay in ONNX. In the larger batch, each sample follows its precedents."""

    replay: Replay
    graph: OnnxBuilder

    def _cut(self, cut: Cut) -> str:
        return self.graph.node("Gather", self.graph.node("Concat", *cut.ports, axis=1), cut.steps, axis=1)

    def expand(self, port: Port) -> str:
        """Write the values that an encoder's port has in the larger batch."""
        graph = self.graph
        if cut := self.replay.inputs.get(port.name):
            return graph.reshape(self._cut(cut), 0, -1, cut.steps.shape[1])
        repeated = graph.node("Expand", graph.node("Unsqueeze", port.name, [1]), [1, self.replay.count + 1])
        return graph.reshape(repeated, 0, -1)

    def collapse(
        self, target: str, task: Task, outputs: list[OnnxOutput], statistics: Mapping[str, Array]
    ) -> list[OnnxOutput]:
        """Keep each sample's own outputs from the larger batch, and revise the first by those of its precedents."""
        graph, count = self.graph, self.replay.count
        by_sample = [graph.reshape(each.value, 0, -1, count + 1, *each.shape) for each in outputs]
        own = [graph.node("Gather", each, count, axis=1) for each in by_sample]
        if isinstance(task, RevisedTask) and task.precedents:
            is_counted = graph.node(
                "Greater", self._cut(self.replay.starts), graph.constant(self.replay.after, "float64")
            )
            truth = graph.cast(self._cut(self.replay.truth[target]), "float64")
            actual = graph.node("Where", is_counted, truth, graph.constant(math.nan, "float64"))
            earlier, actual = (
                graph.node("Slice", x, [count - task.precedents], [count], [1])
                for x in (by_sample[0], actual)
            )
            own[0] = task.revise_in_onnx(graph, own[0], earlier, actual, **statistics)
        return [each._replace(value=value) for each, value in zip(outputs, own, strict=True)]


@dataclass(frozen=True)
class TorchReplay:
    """Carries out a replay on one batch of an exported program.

    In the larger batch, each sample follows its precedents.
    """

    replay: Replay
    feed: Tensors

    def _cut(self, cut: Cut) -> Tensor:
        return torch.cat([self.feed[name] for name in cut.ports], 1)[:, torch.tensor(cut.steps)]

    def expand(self, port: Port) -> Tensor:
        """Give the values that an encoder's port has in the larger batch."""
        if cut := self.replay.inputs.get(port.name):
            return self._cut(cut).flatten(0, 1)
        return self.feed[port.name][:, None].expand(-1, self.replay.count + 1).flatten()

    def collapse(self, target: str, objective: Objective[Task], predicted: Tensor) -> Tensor:
        """Keep each sample's own prediction from the larger batch, revised by those of its precedents."""
        by_sample, count = (
            torch.unflatten(predicted, 0, (-1, self.replay.count + 1)),
            count_precedents(objective.task),
        )
        if not count or not isinstance(objective, RevisingObjective):
            return by_sample[:, -1]
        is_counted = self._cut(self.replay.starts) > self.replay.after
        actual = torch.where(is_counted, self._cut(self.replay.truth[target]).double(), math.nan)
        return objective.revise(by_sample[:, -1], by_sample[:, -1 - count : -1], actual[:, -1 - count : -1])
