"""Converting a whole model to one ONNX graph, with its preprocessing, layers and final predictions.

The graph's metadata describes any steps that the caller must still do.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import onnx
import onnxruntime

from layers.export.builder import STRING, OnnxBuilder
from layers.export.onnx_files import OnnxFiles
from layers.export.onnx_layers import Value, write_layers
from layers.export.onnx_model import onnx_model
from layers.runtime.heads import TrainedOutput, find_trained_outputs
from layers.tasks.base import Task
from trainer.data.rows import Array, Rows
from trainer.errors import RunError
from trainer.export.interface import collect_metadata, declare_interface, join_predictions, make_feeds
from trainer.export.replay import OnnxReplay, find_replay
from trainer.inference.model import Model
from trainer.inputs.ports import OnnxInputs, Port

ERRORS_ONLY = 3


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
        graph, encoding, network = OnnxBuilder(int8), model.encoding, model.network
        outputs = find_trained_outputs(network)
        tasks = {name: outputs[name].layer.task for name in network.graph.targets}
        replay = find_replay(model, tasks)
        answers, ports, ports_of = declare_interface(graph, model, tasks, replay)
        replayed = OnnxReplay(replay, graph) if replay else None
        reading, inputs = OnnxInputs(encoding.types, model.config.data.format, graph), {}
        for encoder in encoding.inputs:
            graph.scope, own = encoder.name, ports_of[encoder.name]
            if replayed:
                own = [replace(port, name=replayed.expand(port)) for port in own]
            inputs[encoder.name] = Value(encoder.to_onnx(reading, own), own[0].lengths)
        values = write_layers(graph, network, inputs, [output.name for output in outputs.values()])
        for name in tasks:
            _write_answers(graph, answers[name], outputs[name], values[outputs[name].name], inputs, replayed)
        lengths = {name: value.lengths for name, value in inputs.items() if value.lengths}
        return cls(graph, ports, tasks, answers, lengths)

    def to_onnx(self) -> onnx.ModelProto:
        metadata = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in collect_metadata(self.graph, self.tasks, self.ports).items()
        }
        return onnx_model(self.graph, metadata)

    def make_feeds(self, rows: Rows, batch_size: int) -> Iterator[dict[str, Array]]:
        return make_feeds(self.ports, rows, batch_size)


def _write_answers(
    graph: OnnxBuilder,
    names: Sequence[str],
    output: TrainedOutput,
    value: Value,
    inputs: Mapping[str, Value],
    replayed: OnnxReplay | None,
) -> None:
    """Add one target's outputs to the graph. Past the end of a sequence they hold zeros, or empty strings."""
    graph.scope, graph.lengths, y, task = output.name, value.lengths, value.name, output.layer.task
    if output.layer.probabilities:
        y = graph.node("Log", graph.node("Max", y, float(np.finfo(np.float32).tiny)))
    source = [inputs[task.target.source].name] if task.target.source else []
    statistics = {name: tensor.cpu().numpy() for name, tensor in output.objective.statistics.items()}
    leading = ["batch", f"{names[0]}.time"] if value.lengths else ["batch"]
    parts = list(task.to_onnx(graph, y, *source, **statistics))
    if replayed:
        parts = replayed.collapse(output.layer.target, task, parts, statistics)
    for name, (x, dtype, shape, meaning) in zip(names, parts, strict=True):
        if value.lengths:
            is_real = graph.reshape(graph.mask(x), 2, *[1] * len(shape))
            x = graph.node("Where", is_real, x, graph.constant("" if dtype == STRING else 0, dtype))
        graph.output(name, x, dtype, [*leading, *shape], meaning)


class OnnxSession:
    """An exported model in ONNX Runtime. It uses one thread, so that timings compare."""

    runtime = "ONNX Runtime"
    remedy = "check `to_onnx` of any layer of your own, and that the network does not need more than float32"

    def __init__(self, files: OnnxFiles, conversion: Conversion) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, ERRORS_ONLY
        for name, content in files.external.items():
            options.add_external_initializers_from_files_in_memory([name], [content], [len(content)])
        try:
            self.session = onnxruntime.InferenceSession(files.model, options, ["CPUExecutionProvider"])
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
