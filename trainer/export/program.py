"""Converting a whole model to a `torch.export` program, with its preprocessing, layers and final predictions.

JSON metadata describes any steps that the caller must still do.
"""

import io
import json
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from layers.errors import InputError
from layers.export.builder import STRING, OnnxBuilder
from layers.export.tracing import Tensors, TraceableNetwork, as_fed, traced
from layers.runtime.batch import Steps
from layers.runtime.heads import find_trained_outputs
from layers.runtime.objective import objective_for
from layers.tasks.base import DecodedTask
from trainer.data.rows import Array, Rows
from trainer.export.interface import collect_metadata, declare_interface, join_predictions, make_feeds
from trainer.export.replay import TorchReplay, find_replay
from trainer.inference.ensemble import Member
from trainer.inference.model import Model
from trainer.inputs.base import InputEncoder
from trainer.inputs.ports import CellReading
from trainer.tasks.merging import place_labels

EXAMPLE_ROWS = 4


class Program:
    """A model as one function of tensors, for `torch.export`.

    Inputs and outputs have the names that they have in ONNX, but integer codes take the place of strings.
    """

    def __init__(self, model: Model) -> None:
        self.encoders, self.names = model.encoding.inputs, OnnxBuilder()
        self.reading = CellReading(model.encoding.types, model.config.data.format)
        self.tasks = {name: each.task for name, each in model.evaluators.items()}
        self.replay = find_replay(model, self.tasks)
        self.interface = declare_interface(self.names, model, self.tasks, self.replay)
        self.answers, self.ports = self.interface.answers, self.interface.ports
        self.lengths = self.interface.find_lengths(model.encoding)
        self.codes = {
            name: table for encoder in self.encoders for name, table in self.list_codes(encoder).items()
        }
        self.members = [_TracedMember(self, member) for member in model.members]
        self.objectives = {
            name: objective_for(
                each.task, {key: torch.tensor(values) for key, values in each.statistics.items()}
            )
            for name, each in model.evaluators.items()
        }

    def list_codes(self, encoder: InputEncoder) -> dict[str, dict[str, int]]:
        """For each string input that an encoder reads, give the table that turns its strings into codes."""
        ports = [port for port in self.interface.find_ports(encoder) if port.dtype == STRING]
        tables = encoder.code_tables(self.reading)
        if len(tables) != len(ports):
            fix = f"export the model as M.onnx, or give `{type(encoder).__name__}` a method `code_tables`"
            raise InputError(f"the input `{encoder.name}` takes strings, and a tensor holds none", fix=fix)
        return dict(zip((port.name for port in ports), tables, strict=True))

    def __call__(self, feed: Tensors) -> Tensors:
        found = [member(feed) for member in self.members]
        answers: Tensors = {}
        for name, objective in self.objectives.items():
            own = [each[name] for each in found]
            parts = objective.exported(reduce(torch.add, (each.term for each in own)), *own[0].source)
            if own[0].steps is not None:
                unpack = as_fed if objective.task.target.timeline else _unpack_own_steps
                parts = [unpack(part.unsqueeze(1), own[0].steps) for part in parts]
            elif isinstance(objective.task, DecodedTask):
                parts = [part.unflatten(0, (next(iter(feed.values())).shape[0], -1)) for part in parts]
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


class _Term(NamedTuple):
    """What one network predicts for one target."""

    term: Tensor
    """Its predictions, times its share of the model's mean."""
    source: list[Tensor]
    """The input that is the target, if one is."""
    steps: Steps | None


class _TracedMember:
    """One network of a program, from the program's inputs to its predictions."""

    def __init__(self, program: Program, member: Member) -> None:
        self.program = program
        self.member = member
        self.ports_of = {each.name: program.interface.find_ports(each) for each in member.encoding.inputs}
        self.outputs = find_trained_outputs(member.network)
        self.network = TraceableNetwork(member.network, [each.name for each in self.outputs.values()])
        self.recodings = {
            name: _make_recoding(program.codes[name], table)
            for encoder in member.encoding.inputs
            for name, table in program.list_codes(encoder).items()
            if table != program.codes[name]
        }

    def __call__(self, feed: Tensors) -> dict[str, _Term]:
        program, inputs = self.program, {}
        feed = feed | {name: _recode(feed[name], table) for name, table in self.recodings.items()}
        replayed = TorchReplay(program.replay, feed) if program.replay else None
        for encoder in self.member.encoding.inputs:
            fed = [
                replayed.expand(port) if replayed else feed[port.name] for port in self.ports_of[encoder.name]
            ]
            values = [x[:, None] if x.ndim == 1 else x for x in fed]
            inputs[encoder.name] = torch.cat(encoder.to_torch(program.reading, values), -1)
        values_of, timelines = self.network(
            inputs, {name: feed[each] for name, each in program.lengths.items()}
        )
        found = {}
        for name, output in self.outputs.items():
            target, wanted = output.layer.task.target, program.tasks[name].target.labels
            predicted = output.objective.predict(output.entries(values_of[output.name]))
            if replayed:
                predicted = replayed.collapse(name, output.objective, predicted)
            if target.labels != wanted:
                predicted = F.pad(predicted, (0, 1))[:, place_labels(target.labels, wanted)]
            source, timeline = [inputs[target.source]] if target.source else [], output.node.timeline
            found[name] = _Term(
                self.member.share * predicted, source, timelines[timeline] if timeline else None
            )
        return found


def _unpack_own_steps(packed: Tensor, steps: Steps) -> Tensor:
    """Unpack values at steps that are not an input's. A few steps of zeros may follow the longest sample's."""
    return steps.pad(packed)


def _make_recoding(fed: Mapping[str, int], own: Mapping[str, int]) -> Tensor:
    """Make the table from the codes that a program is fed to those that a member of its ensemble has learnt."""
    table = [0] * (max(fed.values(), default=0) + 1)
    for text, code in fed.items():
        table[code] = table[code] or own.get(text, 0)
    return torch.tensor(table)


def _recode(codes: Tensor, table: Tensor) -> Tensor:
    return table[torch.where((codes >= 0) & (codes < len(table)), codes, 0)]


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
