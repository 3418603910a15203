"""`train.balance`: which target's classes are drawn equally often, and the draws themselves."""

from dataclasses import replace

import numpy as np

from layers.errors import InputError, listing
from layers.graph import Graph
from layers.kinds.boundary.spec import Scored, scored_layers
from layers.tasks.base import BalanceableTask
from trainer.data.rows import Indices, Split, values_of


def balance_head(graph: Graph) -> Graph:
    """Tell the head of the one class target that its classes are drawn equally often, or raise `InputError`."""
    tasks = {name: layer.task for name, layer in scored_layers(graph).items()}
    candidates = {
        name: task
        for name, task in tasks.items()
        if isinstance(task, BalanceableTask) and task.target.timeline is None and not task.target.shape
    }
    if len(candidates) > 1:
        problem = f"the rows cannot be drawn by the classes of {listing(candidates)} at once"
        raise InputError(problem, fix="remove this, and give their heads `loss: {class_weights: balanced}`")
    if not candidates:
        takes_weights = any(
            "class_weights" in each for task in tasks.values() for each in task.losses.values()
        )
        fix = (
            "remove this, and give the head `loss: {class_weights: balanced}`"
            if takes_weights
            else "remove this"
        )
        raise InputError(
            f"it needs a target with one class for each sample, unlike {listing(tasks)}", fix=fix
        )
    ((name, task),) = candidates.items()
    task.check_balance(name)
    balanced = replace(task, decision=replace(task.decision, is_balanced=True))
    nodes = tuple(
        replace(node, layer=node.layer.model_copy(update={"task": balanced}))
        if isinstance(node.layer, Scored) and node.layer.target == name
        else node
        for node in graph
    )
    return replace(graph, nodes=nodes)


def find_balanced_target(graph: Graph) -> str | None:
    return next(
        (name for name, layer in scored_layers(graph).items() if layer.task.decision.is_balanced), None
    )


def list_balance_notes(graph: Graph) -> list[str]:
    """Warn that balanced draws also change the rows from which any other targets are learnt."""
    if (target := find_balanced_target(graph)) is None:
        return []
    others = [name for name, layer in scored_layers(graph).items() if name != target and layer.weight]
    note = f"`train.balance` draws rows by `{target}`, which can bias the predictions of {listing(others)}"
    return [note] if others else []


class BalancedDraw:
    """Draws epochs of as many rows as a split has, in which each class has the same total weight.

    Without row weights, that is the same number of rows. A row of weight 0 is never drawn.
    """

    def __init__(self, split: Split, target: str) -> None:
        classes, stored = values_of(split.target(target)), split.samples.weights
        weights = np.ones(len(split)) if stored is None else stored[split.rows].astype(np.float64)
        counted = np.flatnonzero(weights)
        ordered = counted[np.argsort(classes[counted], kind="stable")]
        members = np.split(ordered, np.flatnonzero(np.diff(classes[ordered])) + 1)
        self._rows = [split.rows[each] for each in members]
        shares = np.cumsum([1 / weights[each].mean() for each in members])
        self._size = len(split)
        self._borders = self._size * shares[:-1] / shares[-1]
        """Where each class's draws end and the next one's begin, before rounding."""

    def __call__(self, random: np.random.Generator) -> Indices:
        """Draw one epoch's rows, in random order. No row comes again before all of its class have come."""
        # Rounding at random gives each class its exact share on average, however small that is.
        counts = np.diff((self._borders + random.random()).astype(np.intp), prepend=0, append=self._size)
        drawn = [
            np.resize(random.permutation(rows), count) for rows, count in zip(self._rows, counts, strict=True)
        ]
        return random.permutation(np.concatenate(drawn))
