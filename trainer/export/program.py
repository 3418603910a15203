"""Converting a whole model to a `torch.export` program, with its preprocessing, layers and final predictions.

JSON metadata describes any steps that the caller must still do.
"""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layers.errors import InputError
from layers.export.builder import STRING, OnnxBuilder
from layers.export.tracing import Tensors, TraceableNetwork, as_fed, traced
from layers.runtime.heads import find_trained_outputs
from trainer.data.rows import Array, Rows
from trainer.export.interface import collect_metadata, declare_interface, join_predictions, make_feeds
from trainer.export.replay import TorchReplay, find_replay
from trainer.inference.model import Model
from trainer.inputs.ports import CellReading

EXAMPLE_ROWS = 4


class Program:
    """A model as one function of tensors, for `torch.export`.

    Inputs and outputs have the names that they have in ONNX, but integer codes take the place of strings.
    """

    def __init__(self, model: Model) -> None:
        self.encoders, self.names = model.encoding.inputs, OnnxBuilder()
        self.reading = CellReading(model.encoding.types, model.config.data.format)
        self.outputs = find_trained_outputs(model.network)
        self.tasks = {name: self.outputs[name].layer.task for name in model.network.graph.targets}
        self.replay = find_replay(model, self.tasks)
        self.answers, self.ports, self.ports_of = declare_interface(
            self.names, model, self.tasks, self.replay
        )
        self.lengths = {name: each[0].lengths for name, each in self.ports_of.items() if each[0].lengths}
        self.codes = dict(self._list_codes())
        self.network = TraceableNetwork(model.network, [self.outputs[name].name for name in self.tasks])

    def _list_codes(self) -> Iterator[tuple[str, dict[str, int]]]:
        """Yield the name of each string input, with the table that turns its strings into codes."""
        for encoder in self.encoders:
            ports = [port for port in self.ports_of[encoder.name] if port.dtype == STRING]
            tables = encoder.code_tables(self.reading)
            if len(tables) != len(ports):
                fix = f"export the model as M.onnx, or give `{type(encoder).__name__}` a method `code_tables`"
                raise InputError(
                    f"the input `{encoder.name}` takes strings, and a tensor holds none", fix=fix
                )
            yield from zip((port.name for port in ports), tables, strict=True)

    def __call__(self, feed: Tensors) -> Tensors:
        inputs, replayed = {}, TorchReplay(self.replay, feed) if self.replay else None
        for encoder in self.encoders:
            fed = [
                replayed.expand(port) if replayed else feed[port.name] for port in self.ports_of[encoder.name]
            ]
            values = [x[:, None] if x.ndim == 1 else x for x in fed]
            inputs[encoder.name] = torch.cat(encoder.to_torch(self.reading, values), -1)
        values_of, timelines = self.network(inputs, {name: feed[each] for name, each in self.lengths.items()})
        answers: Tensors = {}
        for name, task in self.tasks.items():
            output = self.outputs[name]
            predicted = output.objective.predict(output.entries(values_of[output.name]))
            if replayed:
                predicted = replayed.collapse(name, output.objective, predicted)
            source = [inputs[task.target.source]] if task.target.source else []
            parts = output.objective.exported(predicted, *source)
            if timeline := output.node.timeline:
                parts = [as_fed(part.unsqueeze(1), timelines[timeline]) for part in parts]
            answers.update(zip(self.answers[name], parts, strict=False))  # a plug-in may give only the first
        return answers

    def to_bytes(self, rows: Rows, metadata_file: str) -> bytes:
        free_axes = {
            name: [axis for axis, size in enumerate(each.shape) if isinstance(size, str)]
            for name, each in self.names.inputs.items()
        }
        program = traced(self, self.to_tensors(next(make_feeds(self.ports, rows, EXAMPLE_ROWS))), free_axes)
        content, metadata = io.BytesIO(), json.dumps(self._collect_metadata())
        torch.export.save(program, content, extra_files={metadata_file: metadata})
        return content.getvalue()

    def _collect_metadata(self) -> dict[str, Any]:
        metadata = collect_metadata(self.names, self.tasks, self.ports)
        for name in self.codes:
            metadata["inputs"][name] += ". Give its entry of `codes`, or 0 if it has none"
        return metadata | {"codes": self.codes}

    def to_tensors(self, feed: dict[str, Array]) -> Tensors:
        """Turn a batch of arrays into tensors, with strings replaced by their codes and unknown ones by 0."""

        def to_tensor(name: str, values: Array) -> Tensor:
            if name in self.codes:
                codes = [self.codes[name].get(cell, 0) for cell in values.flat]
                values = np.array(codes, np.int64).reshape(values.shape)
            return torch.tensor(values).contiguous()

        return {name: to_tensor(name, values) for name, values in feed.items()}


class ProgramSession:
    """An exported program, read back as its user will read it."""

    runtime = "torch"
    remedy = "export the model as M.onnx, or check that no layer of your own keeps a state between calls"

    def __init__(self, content: bytes, program: Program) -> None:
        self.module = torch.export.load(io.BytesIO(content)).module()
        self.program = program

    def predict(self, rows: Rows, batch_size: int) -> dict[str, Array]:
        program = self.program
        results = ((feed, self._run(feed)) for feed in make_feeds(program.ports, rows, batch_size))
        return join_predictions(program.tasks, program.lengths, results)

    def _run(self, feed: dict[str, Array]) -> list[Array]:
        answers = self.module(self.program.to_tensors(feed))
        return [answers[names[0]].numpy() for names in self.program.answers.values()]
