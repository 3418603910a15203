"""Running an exported model, to check that it agrees with `predict` and to measure its speed and scores."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import polars as pl
import torch

from layers.export.onnx_files import OnnxFiles
from layers.kinds.activation.spec import Floor
from layers.kinds.quantize.spec import FakeQuantize
from layers.kinds.robust_scale.spec import RobustScale
from layers.kinds.standardize.spec import Standardize
from layers.runtime.heads import DecodedOutput
from layers.tasks.base import DecodedTask
from trainer.data.rows import Array, Rows, Split
from trainer.data.table import Table, as_line_numbers
from trainer.data.tally import Tally
from trainer.errors import RunError
from trainer.evaluation.scoring import Evaluation, get_sample_weights, pair_with_truth
from trainer.export.conversion import Conversion, OnnxSession
from trainer.inference.embedding import compute_layer_outputs
from trainer.inference.model import Model
from trainer.inference.predictor import Predictor
from trainer.inputs.probes import Probes
from trainer.scores.metrics import Scores

TOLERANCE = 1e-4
ROUNDING_TOLERANCE = 1e-2
"""The largest mean difference allowed between an export and `predict`, for a network with rounding layers.

In such a network a tiny float error can change a result by a whole step, so single differences can be large.
"""
CHECKED_BATCH_SIZES = (1, 37)
BATCH_SIZE = 64
LEAST_SECONDS = 0.1
"""An exported model is timed again and again for at least this long, and its fastest pass counts."""


class Session(Protocol):
    """An exported model, ready to run."""

    runtime: str
    remedy: str
    """The advice to give if the exported model's predictions differ from those of `predict`."""

    def predict(self, rows: Rows, batch_size: int) -> dict[str, Array]: ...


def make_probe_rows(model: Model) -> Rows:
    """Make up rows to test an export on, from what the encoders and the scaling layers remember of the data."""
    network, scales = model.network, {}
    for node in network.graph:
        if isinstance(node.layer, Standardize | RobustScale):
            center, inv_spread, *_ = (tensor.numpy() for tensor in network.weights(node.name).values())
            scales[node.sources[0]] = center, inv_spread
    probes, encoding = Probes(scales), model.members[0].encoding
    fields = {name: field for encoder in encoding.inputs for name, field in encoder.probe(probes).items()}
    columns = [field.rename(name) for name, field in fields.items() if isinstance(field, pl.Series)]
    arrays = {name: field for name, field in fields.items() if not isinstance(field, pl.Series)}
    return Rows(Table(pl.DataFrame(columns), "made-up rows", as_line_numbers(range(probes.samples))), arrays)


def check(model: Model, session: Session, samples: Sequence[Rows]) -> float:
    """Compare an exported model with `predict` on `samples`, and give the largest difference.

    Raises `RunError` if the difference is over the tolerance.
    """
    differences = np.concatenate(
        [each for rows in samples for each in _measure_differences(model, session, rows)]
    )
    largest = float(differences.max(initial=0))
    rounds = any(
        isinstance(node.layer, FakeQuantize | Floor) for each in model.members for node in each.network.graph
    )
    if not (largest <= TOLERANCE or (rounds and differences.mean() <= ROUNDING_TOLERANCE)):
        raise RunError(
            f"in {session.runtime} the model differs from `predict` by {largest:.1e}, so no file was written",
            session.remedy,
        )
    return largest


def _measure_differences(model: Model, session: Session, rows: Rows) -> Iterator[Array]:
    predictor = model.predictor(Split.whole(model.encoding.encode(rows, Tally(), with_targets=False)))
    chunk = predictor.infer(predictor.sampler.indices)
    expected = {
        name: _predict_steps(predictor, output)
        if isinstance(output, DecodedOutput)
        else predictor.values(chunk, name)
        for name, output in predictor.outputs.items()
    }
    for batch_size in CHECKED_BATCH_SIZES:
        for name, values in session.predict(rows, batch_size).items():
            wanted = expected[name]
            scale = predictor.evaluators[name].rounding_scale(wanted, predictor.sampler.split.samples)
            difference = np.abs(values - wanted) / scale
            yield difference[np.isfinite(wanted)]


def _predict_steps(predictor: Predictor, output: DecodedOutput) -> Array:
    """Give what an export holds of a decoded task: the predictions at each step, which its caller decodes."""
    steps = compute_layer_outputs(predictor.network, output.node.name, [predictor.sampler.split])
    return output.objective.predict(torch.from_numpy(np.concatenate(steps))).numpy()


@dataclass(frozen=True)
class Measures:
    """The size, speed and score of an exported model."""

    size: int
    samples_per_second: float
    scores: Scores
    """The exported model's scores, or none if the rows have no targets, or if its caller must decode its outputs."""

    @classmethod
    def of(cls, files: OnnxFiles, conversion: Conversion, model: Model, rows: Rows) -> Self:
        session, feeds = OnnxSession(files, conversion), list(conversion.make_feeds(rows, BATCH_SIZE))
        seconds: list[float] = []
        while sum(seconds) < LEAST_SECONDS:
            start = time.perf_counter()
            predicted = session.run_feeds(feeds)
            seconds.append(time.perf_counter() - start)
        is_decoded = any(isinstance(task, DecodedTask) for task in conversion.tasks.values())
        has_targets = all(name in rows for name in model.encoding.target_fields)
        return cls(
            files.size,
            len(rows) / min(seconds),
            _score_predictions(model, rows, predicted) if has_targets and not is_decoded else {},
        )


def _score_predictions(model: Model, rows: Rows, predicted: dict[str, Array]) -> Scores:
    """Score an exported model's predictions. The loss is left out, as it needs the network's raw outputs."""
    samples = model.encoding.encode(rows, Tally(), with_targets=True)
    evaluation = Evaluation(model.predictor(Split.whole(samples)))
    for name, result in evaluation.results.items():
        values, actual = predicted[name].astype(np.float64), evaluation.predictor.actual(samples, name)
        no_losses = np.full((len(values), 2), np.nan)
        result.add(
            pair_with_truth(result.evaluator, samples, values, actual, no_losses), get_sample_weights(samples)
        )
    return evaluation.scores
