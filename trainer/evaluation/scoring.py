"""Running a network over a split, and scoring what it gives."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.runtime.network import Network
from layers.runtime.objective import Objective
from trainer.data.rows import Field, Ragged, Split, values_of
from trainer.evaluation.batches import InferenceBatches
from trainer.scores.metrics import Scores, metrics

Outputs = Mapping[str, Tensor]


def infer(network: Network, split: Split) -> Outputs:
    with scoped_mode(network, Mode.INFERRING), torch.no_grad():
        return joined_outputs([network.run(batch) for batch in InferenceBatches(split, network.device)])


def joined_outputs(batches: Sequence[Outputs]) -> Outputs:
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def predictions(network: Network, split: Split, outputs: Outputs) -> dict[str, Field]:
    """For each target, probabilities or values in the user's units."""
    found: dict[str, Field] = {}
    for target, output in Objective(network).outputs.items():
        found[target] = values = output.prediction(outputs[output.name]).cpu().numpy()
        if isinstance(
            steps := split.samples.inputs.get(network.graph.targets[target].timeline or ""), Ragged
        ):
            found[target] = Ragged(values, steps.lengths[split.rows])
    return found


def losses(network: Network, split: Split, outputs: Outputs) -> dict[str, float]:
    found = {}
    for name, output in Objective(network).outputs.items():
        wanted = torch.from_numpy(values_of(split.target(name))).to(network.device)
        if (labels := network.graph.targets[name].labels) is not None:
            wanted = torch.where(wanted < len(labels), wanted, -1)
        found[name] = float(output.loss(outputs[output.name].double(), wanted))
    return found


def score(network: Network, split: Split, outputs: Outputs) -> Scores:
    predicted, loss = predictions(network, split, outputs), losses(network, split, outputs)
    return {
        name: ({"loss": loss[name]} if math.isfinite(loss[name]) else {})
        | metrics(target, predicted[name], split.target(name), split.samples.labels[name])
        for name, target in network.graph.targets.items()
    }
