"""Running a network over a split, a chunk at a time, so that its outputs are never all held at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.errors import InputError, NonFiniteError
from layers.graph import Graph, Target
from layers.runtime.batch import Batch, Steps
from layers.runtime.diagnostics import require_finite
from layers.runtime.heads import trained_outputs
from layers.runtime.network import Network
from layers.runtime.precision import true_float32
from layers.tasks.base import Task
from trainer.data.allocation import release_freed_memory
from trainer.data.rows import Array, Indices, Ragged, Samples, Split, values_of
from trainer.dataset.sampler import Sampler, sampler_for
from trainer.tasks.base import evaluator_for

CHUNKS_BETWEEN_RELEASES = 4


def make_batch(samples: Samples, device: torch.device) -> Batch:
    def tensor(values: Array) -> Tensor:
        return torch.from_numpy(values).to(device)

    inputs, steps = {}, {}
    for name, field in samples.inputs.items():
        inputs[name] = tensor(values_of(field))
        if isinstance(field, Ragged):
            inputs[name] = inputs[name].unsqueeze(1)
            steps[name] = Steps(torch.from_numpy(field.lengths), device)
    weights = {name: samples.target_weights(name) for name in samples.targets}
    return Batch(
        samples.count,
        inputs,
        steps,
        {name: tensor(values_of(field)) for name, field in samples.targets.items()},
        None if samples.weights is None else tensor(samples.weights),
        {name: tensor(each) for name, each in weights.items() if each is not None},
    )


def chunk_indices(sampler: Sampler, tasks: Sequence[Task]) -> list[Indices]:
    per_step = sum(task.width for task in tasks if task.target.timeline)
    return sampler.chunks(sum(task.width for task in tasks) - per_step, per_step)


def with_targets_only(sampler: Sampler, indices: Indices, graph: Graph) -> Samples:
    """Of the inputs, only those are taken whose steps a target follows."""
    samples = sampler.take(
        indices, inputs={each.timeline for each in graph.targets.values() if each.timeline}
    )
    return replace(samples, context=sampler.context(indices))


class InferenceBatches:
    """The batches of a split, for any number of passes."""

    def __init__(self, split: Split, device: torch.device) -> None:
        self.sampler = sampler_for(split)
        self.device = device

    def __iter__(self) -> Iterator[Batch]:
        sampler = self.sampler
        return (
            make_batch(sampler.take(indices), self.device) for indices in sampler.batches(sampler.indices)
        )


@dataclass(frozen=True)
class Chunk:
    """The network's values for some samples."""

    samples: Samples
    """With their targets, and only the inputs whose steps a target follows."""
    entries: Mapping[str, Tensor]
    """For each target, `(entries, width)`."""

    def lengths(self, timeline: str) -> Indices:
        steps = self.samples.inputs[timeline]
        assert isinstance(steps, Ragged)
        return steps.lengths

    def entry_count(self, target: Target) -> int:
        return int(self.lengths(target.timeline).sum()) if target.timeline else self.samples.count


class Predictor:
    """Make it once the network has the weights to be used, since it reads the targets' statistics."""

    def __init__(self, network: Network, split: Split) -> None:
        self.network = network
        self.sampler = sampler_for(split)
        outputs = trained_outputs(network)
        self.outputs = {name: outputs[name] for name in network.graph.targets}
        self.evaluators = {
            name: evaluator_for(name, output.layer.task, _as_arrays(output.objective.statistics))
            for name, output in self.outputs.items()
        }
        for name, output in self.outputs.items():
            self.evaluators[name].head = output.name.removesuffix(f".{name}").rpartition(".")[2]
        self._chunks_made = 0

    def use_threshold(self, threshold: float) -> None:
        """In place of the stored one, for each target that takes one."""
        takers = [each for each in self.evaluators.values() if each.task.takes_threshold]
        if not takers or not 0 <= threshold <= 1:
            problem = (
                f"a threshold cannot be {threshold:g}"
                if takers
                else "no target of this model takes a threshold"
            )
            raise InputError(
                problem, fix="give a probability, for a model of classes or labels", place="--threshold"
            )
        for evaluator in takers:
            evaluator.check_threshold()
            evaluator.statistics = {**evaluator.statistics, "threshold": np.array(threshold)}

    def chunk_indices(self) -> list[Indices]:
        return chunk_indices(self.sampler, [output.layer.task for output in self.outputs.values()])

    def chunks(self) -> Iterator[Chunk]:
        return map(self.infer, self.chunk_indices())

    def joined_chunks(self, count: int) -> Iterator[Chunk]:
        """The same values as `chunks` gives, with up to `count` chunks as one."""
        runs = self.chunk_indices()
        for start in range(0, len(runs), count):
            group = runs[start : start + count]
            parts = [self.infer(indices).entries for indices in group]
            entries = {name: torch.cat([part[name] for part in parts]) for name in self.outputs}
            del parts
            yield Chunk(self._targets(np.concatenate(group)), entries)

    def infer_apart(self, counts: Sequence[int]) -> list[Chunk]:
        """All the samples at once, cut afterwards into runs of these lengths."""
        indices, targets = self.sampler.indices, self.network.graph.targets
        whole = self.infer(indices)
        chunks = [Chunk(self._targets(run), {}) for run in np.split(indices, np.cumsum(counts)[:-1])]
        parts = {
            name: whole.entries[name].split([chunk.entry_count(target) for chunk in chunks])
            for name, target in targets.items()
        }
        return [
            replace(chunk, entries={name: parts[name][at] for name in parts})
            for at, chunk in enumerate(chunks)
        ]

    def infer(self, indices: Indices) -> Chunk:
        batches = (
            make_batch(self.sampler.take(each), self.network.device) for each in self.sampler.batches(indices)
        )
        return self.run(batches, self._targets(indices))

    def run(self, batches: Iterable[Batch], samples: Samples, *, must_be_finite: bool = False) -> Chunk:
        """`samples` are those of all the batches, as `with_targets_only` gives them."""
        network, parts = self.network, []
        with scoped_mode(network, Mode.INFERRING), torch.no_grad(), true_float32():
            for batch in batches:
                parts.append(network.run(batch))
                if must_be_finite and not all(values.isfinite().all() for values in parts[-1].values()):
                    network.run(batch, require_finite)
                    raise NonFiniteError("an output is not finite")
        entries = {
            name: output.entries(torch.cat([part[output.name] for part in parts]))
            for name, output in self.outputs.items()
        }
        return self._chunk(samples, entries)

    def constant(self, indices: Indices) -> Chunk:
        """What a network that ignores its inputs would give at best."""
        samples, entries = self._targets(indices), {}
        for name, output in self.outputs.items():
            answer = output.objective.constant_output().to(self.network.device)
            entries[name] = answer.expand(len(values_of(samples.targets[name])), -1)
        return self._chunk(samples, entries)

    def _chunk(self, samples: Samples, entries: Mapping[str, Tensor]) -> Chunk:
        self._chunks_made += 1
        if self._chunks_made % CHUNKS_BETWEEN_RELEASES == 0:
            release_freed_memory()
        return Chunk(samples, entries)

    def _targets(self, indices: Indices) -> Samples:
        return with_targets_only(self.sampler, indices, self.network.graph)

    def values(self, chunk: Chunk, target: str) -> Array:
        """All that is predicted for each entry, in the user's terms."""
        return self.outputs[target].objective.predict(chunk.entries[target]).cpu().numpy()

    def actual(self, samples: Samples, target: str) -> Array:
        """The truth for each entry, in the terms of `values`."""
        wanted = torch.from_numpy(values_of(samples.targets[target])).to(self.network.device)
        return self.outputs[target].objective.comparable(wanted).cpu().numpy()

    def losses(self, chunk: Chunk, target: str) -> Array:
        """`(entries, 2)`: each entry's loss, and what it counts for in the mean."""
        objective, y = self.outputs[target].objective, chunk.entries[target].double()
        wanted = torch.from_numpy(values_of(chunk.samples.targets[target])).to(y.device)
        losses, is_known = y.new_zeros(len(y), 2), objective.can_learn(wanted)
        if not is_known.all():
            y, wanted = y[is_known], wanted[is_known]
        weights = objective.loss_weights(wanted)
        is_weighted = chunk.samples.target_weights(target) is not None
        losses[is_known, 0] = self.outputs[target].losses(y, wanted, is_weighted=is_weighted).double()
        losses[is_known, 1] = 1.0 if weights is None else weights.double()
        return losses.cpu().numpy()


def _as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: np.array(tensor.cpu().numpy()) for name, tensor in tensors.items()}
