"""Holding an exported model to the numbers of `predict`."""

from collections.abc import Iterator, Sequence

import numpy as np

from layers.kinds.activation.spec import Floor
from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.objective import Objective
from trainer.data.rows import Array, Rows, Split, values_of
from trainer.data.tally import Tally
from trainer.errors import RunError
from trainer.evaluation.model import Model
from trainer.evaluation.scoring import infer, predictions
from trainer.export.runner import Runner

TOLERANCE = 1e-4
ROUNDING_TOLERANCE = 1e-2
"""On the mean difference, for a network that rounds: there the last bit of a sum can tip a whole level."""
BATCH_SIZES = (1, 37)


def check(model: Model, runner: Runner, samples: Sequence[Rows]) -> float:
    """Raise if they differ by too much, and otherwise give the largest difference."""
    differences = np.concatenate([each for rows in samples for each in _differences(model, runner, rows)])
    largest = float(differences.max(initial=0))
    rounds = any(isinstance(node.layer, FakeQuantize | Floor) for node in model.network.graph)
    if not (largest <= TOLERANCE or (rounds and differences.mean() <= ROUNDING_TOLERANCE)):
        raise RunError(
            f"in ONNX Runtime the model differs from `predict` by {largest:.1e}, so no file was written",
            "check `to_onnx` of any layer of your own, and that the network does not need more than float32",
        )
    return largest


def _differences(model: Model, runner: Runner, rows: Rows) -> Iterator[Array]:
    """Values differ in deviations of their target, or in their distance from its mean if that is larger."""
    network = model.network
    split = Split.whole(model.encoding.encode(rows, Tally(), with_targets=False))
    expected, outputs = predictions(network, split, infer(network, split)), Objective(network).outputs
    for batch_size in BATCH_SIZES:
        for name, field in runner.predictions(runner.conversion.feeds(rows, batch_size)).items():
            wanted, statistics = values_of(expected[name]), outputs[name].statistics
            difference = np.abs(values_of(field) - wanted)
            if "deviation" in statistics:
                difference /= np.maximum(
                    float(statistics["deviation"]), np.abs(wanted - float(statistics["mean"]))
                )
            yield difference[np.isfinite(wanted)]
