"""A whole model as one ONNX graph: preprocessing, layers, answers, and metadata on what is left to the caller."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
import onnxruntime

from layers.export.builder import STRING, OnnxBuilder
from layers.export.onnx_layers import Value, write_layers
from layers.export.onnx_model import onnx_model
from layers.runtime.heads import TrainedOutput, trained_outputs
from layers.tasks.base import Task
from trainer.data.rows import Array, Rows
from trainer.evaluation.model import Model
from trainer.inputs.ports import OnnxInputs, Port

ERRORS_ONLY = 3


@dataclass(frozen=True)
class Conversion:
    graph: OnnxBuilder
    ports: Sequence[Port]
    tasks: Mapping[str, Task]
    answers: Mapping[str, Sequence[str]]
    """The names of each target's outputs. The first holds what `predict` computes."""
    lengths: Mapping[str, str]
    """For each ragged input of the network, the input of the graph that holds its lengths."""

    @classmethod
    def of(cls, model: Model, *, int8: bool = False) -> Self:
        """Public names are claimed first, the outputs' before the inputs', so that others give way to them."""
        graph, encoding, network = OnnxBuilder(int8), model.encoding, model.network
        outputs = trained_outputs(network)
        tasks = {name: outputs[name].layer.task for name in network.graph.targets}
        answers = {
            name: [graph.claim(f"{name}.{part}") for part in task.onnx_outputs]
            for name, task in tasks.items()
        }
        ports = {
            each.name: [
                port.declared(graph, encoding.aligned.get(each.name, each.name)) for port in each.ports()
            ]
            for each in encoding.inputs
        }
        reading, inputs = OnnxInputs(graph, encoding.types, model.config.data.format), {}
        for encoder in encoding.inputs:
            graph.scope, own = encoder.name, ports[encoder.name]
            inputs[encoder.name] = Value(encoder.to_onnx(reading, own), own[0].lengths)
        values = write_layers(graph, network, inputs, [output.name for output in outputs.values()])
        for name in tasks:
            _write_answers(graph, answers[name], outputs[name], values[outputs[name].name], inputs)
        lengths = {name: value.lengths for name, value in inputs.items() if value.lengths}
        return cls(graph, [port for each in ports.values() for port in each], tasks, answers, lengths)

    def to_onnx(self) -> onnx.ModelProto:
        meanings = {name: declared.meaning for name, declared in self.graph.inputs.items()}
        labels = {name: task.target.labels for name, task in self.tasks.items() if task.target.labels}
        metadata = {
            "inputs": json.dumps(meanings, ensure_ascii=False),
            "labels": json.dumps(labels, ensure_ascii=False),
        }
        if pattern := next(filter(None, (port.token_pattern for port in self.ports)), None):
            metadata["token_pattern"] = pattern
        return onnx_model(self.graph, metadata)

    def feeds(self, rows: Rows, batch_size: int) -> Iterator[dict[str, Array]]:
        fields = [(port, port.read(rows)) for port in self.ports]
        for batch in np.split(np.arange(len(rows)), range(batch_size, len(rows), batch_size)):
            yield {name: array for port, field in fields for name, array in port.fed(field[batch]).items()}


def _write_answers(
    graph: OnnxBuilder, names: Sequence[str], output: TrainedOutput, value: Value, inputs: Mapping[str, Value]
) -> None:
    """The outputs of one target. Past the end of a sequence they hold zeros, or empty strings."""
    graph.scope, graph.lengths, y, task = output.name, value.lengths, value.name, output.layer.task
    if output.layer.probabilities:
        y = graph.node("Log", graph.node("Max", y, float(np.finfo(np.float32).tiny)))
    source = [inputs[task.target.source].name] if task.target.source else []
    statistics = {name: tensor.cpu().numpy() for name, tensor in output.objective.statistics.items()}
    leading = ["batch", f"{names[0]}.time"] if value.lengths else ["batch"]
    for name, (x, dtype, shape, meaning) in zip(
        names, task.to_onnx(graph, y, *source, **statistics), strict=True
    ):
        if value.lengths:
            is_real = graph.reshape(graph.mask(x), 2, *[1] * len(shape))
            x = graph.node("Where", is_real, x, graph.constant("" if dtype == STRING else 0, dtype))
        graph.output(name, x, dtype, [*leading, *shape], meaning)


class OnnxSession:
    """An exported model in ONNX Runtime. It uses one thread, so that timings compare."""

    def __init__(self, content: bytes, conversion: Conversion) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, ERRORS_ONLY
        self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.conversion = conversion

    def predictions(self, feeds: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
        """For each target, what its task predicts for each sample or real step."""
        conversion = self.conversion
        names = [outputs[0] for outputs in conversion.answers.values()]
        parts: dict[str, list[Array]] = {name: [] for name in conversion.tasks}
        for feed in feeds:
            for (name, task), y in zip(conversion.tasks.items(), self.session.run(names, feed), strict=True):
                if timeline := task.target.timeline:
                    y = y[np.arange(y.shape[1]) < feed[conversion.lengths[timeline]][:, None]]
                parts[name].append(y)
        return {name: np.concatenate(each) for name, each in parts.items()}
