"""Running a network over a split, a chunk at a time, so that its outputs are never all held at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.errors import InputError, NonFiniteError
from layers.graph import Graph, Target
from layers.runtime.batch import Batch, Steps
from layers.runtime.diagnostics import require_finite
from layers.runtime.heads import find_trained_outputs
from layers.runtime.loss_batch import NO_CONTEXT, LossBatch, LossContext, join_padded
from layers.runtime.network import Network
from layers.runtime.objective import RevisingObjective
from layers.runtime.precision import true_float32
from layers.tasks.base import Task
from layers.tasks.revision import count_precedents
from trainer.data.allocation import release_freed_memory
from trainer.data.rows import Array, Indices, Precedents, Ragged, Samples, Split, values_of
from trainer.dataset.sampler import OUTPUT_VALUES, Sampler, sampler_for
from trainer.inference.threads import threads_for_samples
from trainer.tasks.base import evaluator_for
from trainer.tasks.evaluator_abilities import select_threshold_users

CHUNKS_BETWEEN_RELEASES = 4


def make_batch(samples: Samples, device: torch.device) -> Batch:
    """Turn encoded samples into tensors on a device."""

    def tensor(values: Array) -> Tensor:
        return torch.from_numpy(values).to(device)

    inputs, steps = {}, {}
    for name, encoded in samples.inputs.items():
        inputs[name] = tensor(values_of(encoded))
        if isinstance(encoded, Ragged):
            inputs[name] = inputs[name].unsqueeze(1)
            steps[name] = Steps(torch.from_numpy(encoded.lengths), device)
    weights = {name: samples.weights_for(name) for name in samples.targets}
    return Batch(
        samples.count,
        inputs,
        steps,
        {name: tensor(values_of(each)) for name, each in samples.targets.items()},
        None if samples.weights is None else tensor(samples.weights),
        {name: tensor(each) for name, each in weights.items() if each is not None},
    )


def chunk_indices(sampler: Sampler, tasks: Sequence[Task]) -> list[Indices]:
    """Split a sampler's indices into chunks, each small enough that the values needed to score it fit in memory."""
    per_step = sum(task.width for task in tasks if task.target.timeline)
    chunks = sampler.chunks(sum(task.width for task in tasks) - per_step, per_step)
    if _losses_name_values(tasks):  # fields and layers can be far larger than predictions
        return [run for chunk in chunks for run in sampler.batches(chunk)]
    return chunks


def _losses_name_values(tasks: Iterable[Task]) -> bool:
    """Whether any task has a custom loss that asks for data fields or layer outputs."""
    return any(own.fields or own.layers for task in tasks if (own := task.loss.own))


def take_for_scoring(sampler: Sampler, indices: Indices, graph: Graph) -> Samples:
    """Take the samples at `indices` with only what scoring needs: their targets and context.

    An input is included only if it is a sequence for whose every step a target has a value.
    """
    samples = sampler.take(
        indices, inputs={each.timeline for each in graph.targets.values() if each.timeline}
    )
    return replace(samples, context=sampler.context(indices), precedents=sampler.precedents(indices))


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
    """The network's outputs for a group of samples, which may span several batches."""

    samples: Samples
    """The samples with their targets. The only inputs kept are sequences that have a target value at each step."""
    entries: Mapping[str, Tensor]
    """The outputs for each target, as `(entries, width)`. An entry is a sample, or one step of a sequence.

    For a decoded task, they are each sample's decoded answer.
    """
    loss_contexts: Mapping[str, LossContext] = field(default_factory=dict)
    """The extra arguments of each custom loss, by target. Empty unless the samples have all their targets."""
    losses: Mapping[str, Array] = field(default_factory=dict)
    """Each target's losses, if they cannot be computed from `entries`, as those of decoded or averaged ones cannot."""

    def lengths(self, timeline: str) -> Indices:
        steps = self.samples.inputs[timeline]
        assert isinstance(steps, Ragged)
        return steps.lengths

    def entry_count(self, target: Target) -> int:
        return int(self.lengths(target.timeline).sum()) if target.timeline else self.samples.count


class Predictor:
    """Runs a network over a split. Make it once the network has its weights, since it reads the targets' statistics."""

    def __init__(self, network: Network, split: Split, beam: int = 1) -> None:
        """`beam` is the number of candidates with which a sequence is searched for."""
        self.network = network
        self.beam = beam
        self.sampler = sampler_for(split)
        outputs = find_trained_outputs(network)
        self.outputs = {name: outputs[name] for name in network.graph.targets}
        self.evaluators = {
            name: evaluator_for(name, output.layer.task, _as_arrays(output.objective.statistics))
            for name, output in self.outputs.items()
        }
        for name, output in self.outputs.items():
            self.evaluators[name].head = output.name.removesuffix(f".{name}").rpartition(".")[2]
        self._tasks = [output.layer.task for output in self.outputs.values()]
        self._chunks_made = 0

    def use_threshold(self, threshold: float) -> None:
        """Replace the stored decision threshold with `threshold`, for every target that has one."""
        takers = select_threshold_users(self.evaluators.values())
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
            evaluator.use_threshold(threshold)

    def chunk_indices(self) -> list[Indices]:
        return chunk_indices(self.sampler, self._tasks)

    def chunks(self) -> Iterator[Chunk]:
        return map(self.infer, self.chunk_indices())

    def join_chunks(self, count: int) -> Iterator[Chunk]:
        """Run the network on all samples as `chunks` does, but join up to `count` chunks into each result."""
        runs = self.chunk_indices()
        for start in range(0, len(runs), count):
            group = runs[start : start + count]
            parts = [self.infer(indices).entries for indices in group]
            entries = {name: join_padded([part[name] for part in parts]) for name in self.outputs}
            del parts
            yield Chunk(self._take_targets(np.concatenate(group)), entries)

    def infer_apart(self, counts: Sequence[int]) -> list[Chunk]:
        """Infer all the samples at once, and cut the result into chunks of `counts` samples."""
        indices, targets = self.sampler.indices, self.network.graph.targets
        whole = self.infer(indices)
        chunks = [Chunk(self._take_targets(run), {}) for run in np.split(indices, np.cumsum(counts)[:-1])]
        parts = {
            name: whole.entries[name].split([chunk.entry_count(target) for chunk in chunks])
            for name, target in targets.items()
        }
        return [
            replace(chunk, entries={name: parts[name][at] for name in parts})
            for at, chunk in enumerate(chunks)
        ]

    def infer(self, indices: Indices) -> Chunk:
        """Run the network on some samples, batch by batch, with as many threads as they can keep busy."""
        runs = self.sampler.batches(indices)
        batches = (make_batch(self.sampler.take(each), self.network.device) for each in runs)
        with threads_for_samples(self.network, self.sampler, indices):
            return self.run(batches, self._take_targets(indices))

    def run(self, batches: Iterable[Batch], samples: Samples, *, must_be_finite: bool = False) -> Chunk:
        """Run the network on the batches, and give their values as one chunk.

        `samples` are the samples of all the batches, as `take_for_scoring` gives them.
        """
        network, can_score = self.network, samples.targets.keys() >= self.outputs.keys()
        entries: dict[str, list[Tensor]] = {name: [] for name in self.outputs}
        contexts: defaultdict[str, list[LossContext]] = defaultdict(list)
        losses: defaultdict[str, list[Tensor]] = defaultdict(list)
        with scoped_mode(network, Mode.INFERRING), torch.no_grad(), true_float32():
            for batch in batches:
                outputs, timelines = network.run_with_steps(batch)
                if must_be_finite and not all(values.isfinite().all() for values in outputs.values()):
                    network.run(batch, require_finite)
                    raise NonFiniteError("an output is not finite")
                for name, output in self.outputs.items():
                    inferred = output.infer(batch, outputs, timelines, self.beam)
                    entries[name].append(inferred.entries)
                    if inferred.losses is not None:
                        losses[name].append(inferred.losses)
                    if can_score and output.layer.loss.own:
                        contexts[name].append(output.read_context(batch, outputs, timelines))
        self._count_chunk()
        return Chunk(
            samples,
            {name: join_padded(parts) for name, parts in entries.items()},
            {name: LossContext.join(parts) for name, parts in contexts.items()},
            {name: torch.cat(parts).cpu().numpy() for name, parts in losses.items()},
        )

    def constant(self, indices: Indices) -> Chunk:
        """Make a chunk of baseline outputs: for each target, the best constant output, which ignores the inputs.

        A custom loss that asks for layer outputs still gets those of the real network.
        """
        own_losses = self.network.own_losses.values()
        contexts = self.infer(indices).loss_contexts if any(each.keywords for each in own_losses) else {}
        samples, entries, losses = replace(self._take_targets(indices), precedents=None), {}, {}
        for name, output in self.outputs.items():
            entries[name], own = output.infer_constant(torch.from_numpy(values_of(samples.targets[name])))
            if own is not None:
                losses[name] = own.cpu().numpy()
        self._count_chunk()
        return Chunk(samples, entries, contexts, losses)

    def _count_chunk(self) -> None:
        """After every few chunks, give the memory that they freed back to the system."""
        self._chunks_made += 1
        if self._chunks_made % CHUNKS_BETWEEN_RELEASES == 0:
            release_freed_memory()

    def _take_targets(self, indices: Indices) -> Samples:
        return take_for_scoring(self.sampler, indices, self.network.graph)

    def values(self, chunk: Chunk, target: str) -> Array:
        """A target's predictions for each entry of a chunk, in the user's terms, such as probabilities or prices.

        If the task revises its predictions, and the samples have precedents, the network is run on those too.
        """
        output, precedents = self.outputs[target], chunk.samples.precedents
        values, count = output.predict(chunk.entries[target]), count_precedents(output.layer.task)
        if count and precedents is not None:
            size = max(OUTPUT_VALUES // (count * output.layer.task.width), 1)
            runs = np.split(np.arange(len(values)), range(size, len(values), size))
            values = torch.cat([self._revise(values[run], precedents.take(run), target) for run in runs])
        return values.cpu().numpy()

    def _revise(self, values: Tensor, precedents: Precedents, target: str) -> Tensor:
        objective = self.outputs[target].objective
        assert isinstance(objective, RevisingObjective)
        if (found := precedents.find(count_precedents(objective.task))) is None:
            return values
        split, places = found
        chunk = Predictor(self.network, split).infer(split.rows)
        actual = values_of(chunk.samples.targets[target])[places]
        actual[places < 0] = np.nan
        earlier = objective.predict(chunk.entries[target])[torch.from_numpy(places)]
        return objective.revise(values, earlier, torch.from_numpy(actual).to(values.device))

    def actual(self, samples: Samples, target: str) -> Array:
        """A target's true value for each entry, in the form that metrics compare with predictions."""
        wanted = torch.from_numpy(values_of(samples.targets[target])).to(self.network.device)
        return self.outputs[target].objective.comparable(wanted).cpu().numpy()

    def losses(self, chunk: Chunk, target: str) -> Array:
        """Give `(entries, 2)`: the loss of each sample or step, and its weight in the denominator of the mean loss."""
        if target in chunk.losses:
            return chunk.losses[target]
        output, y = self.outputs[target], chunk.entries[target].double()
        row_weights = chunk.samples.weights_for(target)
        batch = LossBatch(
            y,
            torch.from_numpy(values_of(chunk.samples.targets[target])).to(y.device),
            None if row_weights is None else torch.from_numpy(row_weights).to(y.device),
            chunk.loss_contexts.get(target, NO_CONTEXT),
        )
        losses, is_known = y.new_zeros(len(y), 2), output.objective.can_learn(batch.target)
        if not is_known.all():
            batch = batch.select(is_known, entries_are_steps=output.node.timeline is not None)
        shares = output.objective.loss_weights(batch.target)
        losses[is_known, 0] = output.losses(batch).double()
        losses[is_known, 1] = 1.0 if shares is None else shares.double()
        return losses.cpu().numpy()


def _as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: np.array(tensor.cpu().numpy()) for name, tensor in tensors.items()}
