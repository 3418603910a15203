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


def score(network: Network, split: Split, outputs: Outputs) -> Scores:
    scores: Scores = {}
    predicted, objective = predictions(network, split, outputs), Objective(network)
    for name, target in network.graph.targets.items():
        output, truth = objective.outputs[name], split.target(name)
        wanted = torch.from_numpy(values_of(truth)).to(network.device)
        if target.labels is not None:
            wanted = torch.where(wanted < len(target.labels), wanted, -1)
        loss = float(output.loss(outputs[output.name].double(), wanted))
        scores[name] = {"loss": loss} if math.isfinite(loss) else {}
        scores[name] |= metrics(target, predicted[name], truth, split.samples.labels[name])
    return scores
