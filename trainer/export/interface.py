"""What ONNX and torch exports share: input and output names, metadata, and the splitting and joining of batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from layers.export.builder import OnnxBuilder
from layers.tasks.base import DecodedTask, Task
from trainer.data.rows import Array, Rows
from trainer.dataset.abilities import Replay
from trainer.dataset.encoding import Encoding
from trainer.inference.model import Model
from trainer.inputs.base import InputEncoder
from trainer.inputs.ports import Port


class Interface(NamedTuple):
    """The names and kinds of an exported model's outputs and inputs."""

    answers: dict[str, list[str]]
    """The names of each target's outputs."""
    ports: list[Port]
    """All the inputs that a caller feeds."""
    declared: dict[tuple[str, str], Port]
    """The ports, by the name of the encoder that reads each and by the name that this encoder gives it."""

    def find_ports(self, encoder: InputEncoder) -> list[Port]:
        """Give the ports that an encoder reads: one of the model's own, or of a member of its ensemble."""
        return [self.declared[encoder.name, port.name] for port in encoder.ports()]

    def find_lengths(self, encoding: Encoding) -> dict[str, str]:
        """For each ragged input of the network, name the input of the exported model that holds its lengths."""
        return {
            each.name: lengths for each in encoding.inputs if (lengths := self.find_ports(each)[0].lengths)
        }


def declare_interface(
    graph: OnnxBuilder, model: Model, tasks: Mapping[str, Task], replay: Replay | None
) -> Interface:
    """Reserve the names of an exported model's outputs and inputs. A `replay` lengthens some inputs, and adds others.

    Outputs are named first, so an input whose name clashes with one is renamed.
    """
    for task in tasks.values():
        task.check_export()
    answers = {
        name: [graph.claim(f"{name}.{part}") for part in task.onnx_outputs] for name, task in tasks.items()
    }
    aligned, longer = model.encoding.aligned, dict(replay.ports) if replay else {}
    # A member of an ensemble may need a column in more digits than the whole would.
    encoders = [each for member in model.encoding.members for each in member.inputs]
    precise = {
        (each.name, port.name) for each in encoders for port in each.ports() if port.dtype == "float64"
    }
    declared = {}
    for encoder in model.encoding.inputs:
        for port in encoder.ports():
            key = encoder.name, port.name
            own = longer.pop(port.name, replace(port, dtype="float64") if key in precise else port)
            declared[key] = own.declare(graph, aligned.get(encoder.name, encoder.name))
    added = [port.declare(graph, name) for name, port in longer.items()]
    return Interface(answers, [*declared.values(), *added], declared)


def collect_metadata(graph: OnnxBuilder, tasks: Mapping[str, Task], ports: Sequence[Port]) -> dict[str, Any]:
    """Collect what an exported model's user needs to know: the inputs' meanings, labels, and how to split text."""
    metadata: dict[str, Any] = {
        "inputs": {name: each.meaning for name, each in graph.inputs.items()},
        "labels": {name: task.target.labels for name, task in tasks.items() if task.target.labels},
    }
    if pattern := next(filter(None, (port.token_pattern for port in ports)), None):
        metadata["token_pattern"] = pattern
    if tokenizers := {port.name: port.tokenizer for port in ports if port.tokenizer}:
        metadata["tokenizers"] = tokenizers
    return metadata


def make_feeds(ports: Sequence[Port], rows: Rows, batch_size: int) -> Iterator[dict[str, Array]]:
    """Cut rows into batches, each with an array for every input of the exported model."""
    fields = [(port, port.read(rows)) for port in ports]
    for batch in np.split(np.arange(len(rows)), range(batch_size, len(rows), batch_size)):
        yield {name: array for port, field in fields for name, array in port.to_feeds(field[batch]).items()}


def join_predictions(
    tasks: Mapping[str, Task],
    lengths: Mapping[str, str],
    results: Iterable[tuple[Mapping[str, Array], Sequence[Array]]],
) -> dict[str, Array]:
    """Join the batches in `results` into one array for each target, without the padded steps of sequences.

    Each result is a batch's inputs, and the first output of each task in the order of `tasks`.
    """
    parts: dict[str, list[Array]] = {name: [] for name in tasks}
    for feed, outputs in results:
        for (name, task), y in zip(tasks.items(), outputs, strict=True):
            if timeline := task.target.timeline:
                y = y[np.arange(y.shape[1]) < feed[lengths[timeline]][:, None]]
            elif isinstance(task, DecodedTask):
                y = y[y.any(-1)]
            parts[name].append(y)
    return {name: np.concatenate(each) for name, each in parts.items()}
