"""Options that would suit a job's targets, as overrides of its heads."""

from collections import defaultdict

from layers.graph import Graph
from layers.kinds.boundary.spec import Scored
from trainer.dataset.loading import Dataset
from trainer.tasks.base import evaluator_for
from trainer.tasks.evaluator_abilities import Suggestion, SuggestsOptions


def suggest_overrides(graph: Graph, dataset: Dataset) -> dict[str, Suggestion]:
    """Suggest overrides, by keys such as `network.layers.head.transform`. Each suits all the targets of its head."""
    by_head: defaultdict[str, list[list[Suggestion]]] = defaultdict(list)
    for name, source in graph.outputs.items():
        if isinstance(layer := graph[source].layer, Scored):
            head = name.removesuffix(f".{layer.target}").rpartition(".")[2]
            evaluator = evaluator_for(layer.target, layer.task)
            own = evaluator.suggest_options(dataset.splits) if isinstance(evaluator, SuggestsOptions) else []
            by_head[head].append(own)
    return {
        f"network.layers.{head}.{option}": Suggestion(option, value, reason)
        for head, (first, *others) in by_head.items()
        for option, value, reason in first
        if all((option, value) in [(each.option, each.value) for each in other] for other in others)
    }
