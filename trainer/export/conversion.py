"""A whole model as one ONNX graph: preprocessing, layers, answers, and metadata on what is left to the caller."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx

from layers.export.builder import OnnxBuilder
from layers.export.onnx_layers import write_layers
from layers.export.onnx_model import onnx_model
from layers.runtime.objective import Objective
from trainer.data.rows import Array, Rows
from trainer.evaluation.model import Model
from trainer.export.answers import Answer
from trainer.export.ports import Port, ports_of
from trainer.export.preprocessing import Preprocessing
from trainer.export.token_pattern import portable


@dataclass(frozen=True)
class Conversion:
    graph: OnnxBuilder
    ports: Sequence[Port]
    answers: Mapping[str, Answer]
    lengths: Mapping[str, str]
    """For each ragged input of the network, the input of the graph that holds its lengths."""

    @classmethod
    def of(cls, model: Model, *, int8: bool = False) -> Self:
        """Public names are claimed first, the outputs' before the inputs', so that others give way to them."""
        graph, encoding, network = OnnxBuilder(int8), model.encoding, model.network
        answers = {
            name: Answer.claimed(graph, name, target) for name, target in network.graph.targets.items()
        }
        ports = {
            each.name: [
                port.declared(graph, encoding.aligned.get(each.name, each.name)) for port in ports_of(each)
            ]
            for each in encoding.inputs
        }
        preprocessing = Preprocessing(graph, encoding, model.config.data.format)
        inputs = {each.name: preprocessing.write(each, ports[each.name]) for each in encoding.inputs}
        outputs = Objective(network).outputs
        values = write_layers(graph, network, inputs, [output.name for output in outputs.values()])
        for name, answer in answers.items():
            answer.write(graph, outputs[name], values[outputs[name].name])
        lengths = {name: value.lengths for name, value in inputs.items() if value.lengths}
        return cls(graph, [port for each in ports.values() for port in each], answers, lengths)

    def to_onnx(self) -> onnx.ModelProto:
        meanings = {name: declared.meaning for name, declared in self.graph.inputs.items()}
        labels = {name: answer.target.labels for name, answer in self.answers.items() if answer.label}
        metadata = {
            "inputs": json.dumps(meanings, ensure_ascii=False),
            "labels": json.dumps(labels, ensure_ascii=False),
        }
        if pattern := next(filter(None, (port.token_pattern for port in self.ports)), None):
            metadata["token_pattern"] = portable(pattern)
        return onnx_model(self.graph, metadata)

    def feeds(self, rows: Rows, batch_size: int) -> Iterator[dict[str, Array]]:
        fields = [(port, port.read(rows)) for port in self.ports]
        for batch in np.split(np.arange(len(rows)), range(batch_size, len(rows), batch_size)):
            yield {name: array for port, field in fields for name, array in port.fed(field[batch]).items()}
