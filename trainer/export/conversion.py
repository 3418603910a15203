"""Converting a whole model to one ONNX graph, with its preprocessing, layers and final predictions.

The graph's metadata describes any steps that the caller must still do.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import onnx

from layers.export.builder import STRING, OnnxBuilder
from layers.export.onnx_files import OnnxFiles
from layers.export.onnx_layers import Value, write_layers
from layers.export.onnx_model import onnx_model
from layers.export.onnx_session import open_session
from layers.runtime.heads import TrainedOutput, find_trained_outputs
from layers.tasks.base import OnnxOutput, Task
from trainer.data.rows import Array, Rows
from trainer.errors import RunError
from trainer.export.interface import (
    Interface,
    collect_metadata,
    declare_interface,
    join_predictions,
    make_feeds,
)
from trainer.export.replay import OnnxReplay, find_replay
from trainer.inference.ensemble import Member
from trainer.inference.model import Model
from trainer.inputs.ports import OnnxInputs, Port
from trainer.tasks.base import Evaluator
from trainer.tasks.merging import place_labels


@dataclass(frozen=True)
class Conversion:
    """A model written as an ONNX graph, with what is needed to feed that graph and read its outputs."""

    graph: OnnxBuilder
    ports: Sequence[Port]
    tasks: Mapping[str, Task]
    answers: Mapping[str, Sequence[str]]
    """For each target, the names of its outputs in the graph. The first holds what `predict` computes."""
    lengths: Mapping[str, str]
    """For each ragged input of the network, the input of the graph that holds its lengths."""

    @classmethod
    def of(cls, model: Model, *, int8: bool = False) -> Self:
        graph, tasks = OnnxBuilder(int8), {name: each.task for name, each in model.evaluators.items()}
        replay = find_replay(model, tasks)
        interface = declare_interface(graph, model, tasks, replay)
        writer = _NetworkWriter(
            OnnxInputs(model.encoding.types, model.config.data.format, graph),
            interface,
            OnnxReplay(replay, graph) if replay else None,
        )
        if model.ensemble is None:
            for name, parts in writer.write(model.members[0]):
                _declare_outputs(graph, interface.answers[name], parts)
        else:
            predictions = [dict(writer.write(member)) for member in model.members]
            for name, evaluator in model.evaluators.items():
                parts = _write_mean(graph, evaluator, model.members, [each[name][0] for each in predictions])
                _declare_outputs(graph, interface.answers[name], parts)
        return cls(graph, interface.ports, tasks, interface.answers, interface.find_lengths(model.encoding))

    def to_onnx(self) -> onnx.ModelProto:
        metadata = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in collect_metadata(self.graph, self.tasks, self.ports).items()
        }
        return onnx_model(self.graph, metadata)

    def make_feeds(self, rows: Rows, batch_size: int) -> Iterator[dict[str, Array]]:
        return make_feeds(self.ports, rows, batch_size)


@dataclass(frozen=True)
class _NetworkWriter:
    """Writes networks to an ONNX graph, from the ports of its interface to their predictions."""

    reading: OnnxInputs
    interface: Interface
    replayed: OnnxReplay | None

    def write(self, member: Member) -> Iterator[tuple[str, list[OnnxOutput]]]:
        """Yield each target's name and outputs. Meanwhile the graph's `lengths` are those of these outputs."""
        graph, inputs = self.reading.graph, {}
        for encoder in member.encoding.inputs:
            graph.scope, own = encoder.name, self.interface.find_ports(encoder)
            if self.replayed:
                own = [replace(port, name=self.replayed.expand(port)) for port in own]
            inputs[encoder.name] = Value(encoder.to_onnx(self.reading, own), own[0].lengths)
        outputs = find_trained_outputs(member.network)
        values = write_layers(graph, member.network, inputs, [output.name for output in outputs.values()])
        for name in member.network.graph.targets:
            yield name, self._write_predictions(outputs[name], values[outputs[name].name], inputs)

    def _write_predictions(
        self, output: TrainedOutput, value: Value, inputs: Mapping[str, Value]
    ) -> list[OnnxOutput]:
        graph, y, task = self.reading.graph, value.name, output.layer.task
        graph.scope, graph.lengths = output.name, value.lengths
        graph.shape = output.node.shape
        if output.layer.probabilities:
            y = graph.node("Log", graph.node("Max", y, float(np.finfo(np.float32).tiny)))
        source = [inputs[task.target.source].name] if task.target.source else []
        statistics = {name: tensor.cpu().numpy() for name, tensor in output.objective.statistics.items()}
        parts = list(task.to_onnx(graph, y, *source, **statistics))
        return (
            self.replayed.collapse(output.layer.target, task, parts, statistics) if self.replayed else parts
        )


def _write_mean(
    graph: OnnxBuilder,
    evaluator: Evaluator[Task],
    members: Sequence[Member],
    predictions: Sequence[OnnxOutput],
) -> list[OnnxOutput]:
    """Write one target's outputs for an ensemble, from the first output of each of its members."""
    labels, first, terms = evaluator.task.target.labels, predictions[0], []
    for member, (x, *_) in zip(members, predictions, strict=True):
        if (own := member.network.graph.targets[evaluator.name].labels) != labels:
            x = graph.node("Gather", graph.node("Pad", x, [0, 0, 0, 1]), place_labels(own, labels), axis=1)
        terms.append(graph.node("Mul", x, graph.constant(member.share, first.dtype)))
    mean = reduce(partial(graph.node, "Add"), terms)
    return [
        first._replace(value=mean, shape=[len(labels)] if labels else first.shape),
        *evaluator.task.derive_in_onnx(graph, mean, **evaluator.statistics),
    ]


def _declare_outputs(graph: OnnxBuilder, names: Sequence[str], parts: Sequence[OnnxOutput]) -> None:
    """Make one target's `parts` outputs of the graph. Past the end of a sequence they hold zeros, or empty strings."""
    leading = ["batch", f"{names[0]}.time"] if graph.lengths else ["batch"]
    for name, (x, dtype, shape, meaning) in zip(names, parts, strict=True):
        if graph.lengths:
            is_real = graph.reshape(graph.mask(x), 2, *[1] * len(shape))
            x = graph.node("Where", is_real, x, graph.constant("" if dtype == STRING else 0, dtype))
        graph.output(name, x, dtype, [*leading, *shape], meaning)


class OnnxSession:
    """An exported model in ONNX Runtime. It uses one thread, so that timings compare."""

    runtime = "ONNX Runtime"
    remedy = "check `to_onnx` of any layer of your own, and that the network does not need more than float32"

    def __init__(self, files: OnnxFiles, conversion: Conversion) -> None:
        try:
            self.session = open_session(files.model, files.external)
        except Exception as error:  # ONNX Runtime's errors share no other base
            problem = f"ONNX Runtime cannot load the model, so no file was written: {str(error)[:300]}"
            raise RunError(
                problem, "export the model as M.pt2, or check `to_onnx` of any layer of your own"
            ) from None
        self.files = files  # the session reads its external weights in place
        self.conversion = conversion

    def predict(self, rows: Rows, batch_size: int) -> dict[str, Array]:
        return self.run_feeds(self.conversion.make_feeds(rows, batch_size))

    def run_feeds(self, feeds: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
        """Run the batches in `feeds`, and give each target's predictions for every sample, or every unpadded step."""
        conversion = self.conversion
        names = [outputs[0] for outputs in conversion.answers.values()]
        results = ((feed, self.session.run(names, feed)) for feed in feeds)
        return join_predictions(conversion.tasks, conversion.lengths, results)
