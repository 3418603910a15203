"""The losses of sequences, in nats for each unit and for the end, and their answers.

A target is `(samples, longest)` of codes, padded with `NOTHING`. An answer is its probability, then its codes.
"""

from functools import cached_property
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.batch import Steps
from layers.runtime.objective import DecodingObjective, ForwardPass
from layers.runtime.writing import Given, Writer
from layers.tasks.classes.base import SMALLEST_PRIOR
from layers.tasks.classes.settings import ClassLossOptions
from layers.tasks.sequence.alignments import compute_ctc_losses, search_alignments
from layers.tasks.sequence.beam import BeamSearch
from layers.tasks.sequence.spec import AlignedSequence, SequenceTask, WrittenSequence, output_for_decoder
from layers.tasks.sequence.target import NOTHING

S_co = TypeVar("S_co", bound=SequenceTask, covariant=True)


class SequenceObjective(DecodingObjective[S_co]):
    """The baseline knows only how often each unit occurs, and how often a sequence ends."""

    _counts: Tensor | float = 0.0

    def observe(self, target: Tensor, weights: Tensor) -> None:
        counts = torch.bincount(
            target.flatten().long(), weights.repeat_interleave(target.shape[1]), self.task.width
        )
        counts[NOTHING] = weights.sum()
        self._counts = self._counts + counts

    def estimate(self) -> dict[str, Tensor]:
        counts = torch.as_tensor(self._counts)
        return {"prior": counts / counts.sum()}

    @cached_property
    def _log_prior(self) -> Tensor:
        return self.statistics["prior"].clamp(min=SMALLEST_PRIOR).log()

    def can_learn(self, target: Tensor) -> Tensor:
        return (target < self.task.width).all(1)

    def loss_weights(self, target: Tensor) -> Tensor:
        return (target != NOTHING).sum(1) + 1

    def predict(self, y: Tensor) -> Tensor:
        return y.double().softmax(1)

    def decode_constant(self) -> Tensor:
        """Repeat the commonest unit to the mean length."""
        prior = self.statistics["prior"]
        codes = (1 + prior[1:].argmax()).repeat(round(1 / float(prior[NOTHING]) - 1))
        return torch.cat([(-self.constant_losses(codes[None])).exp(), codes])

    def constant_losses(self, target: Tensor) -> Tensor:
        units = torch.where(target == NOTHING, 0, self._log_prior[self._to_known(target)])
        return -units.sum(1) - self._log_prior[NOTHING]

    def _to_known(self, target: Tensor) -> Tensor:
        """Replace the units that training never saw. The losses of such samples do not count."""
        return target.long().clamp(max=self.task.width - 1)


class WrittenObjective(SequenceObjective[WrittenSequence], of=WrittenSequence):
    _writer: Writer | None = None

    def constant_output(self) -> Tensor:
        return self._log_prior

    def sequence_losses(self, y: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        steps = Steps(lengths, y.device)
        ended = steps.pack(F.pad(self._to_known(target), (0, 1), value=NOTHING)).flatten()
        smoothing = ClassLossOptions.of(self.task.loss).label_smoothing
        return steps.pad(F.cross_entropy(y, ended, reduction="none", label_smoothing=smoothing)[:, None]).sum(
            1
        )

    def decode(self, y: Tensor, lengths: Tensor, forward: ForwardPass, beam: int) -> Tensor:
        task, graph = self.task, forward.network.graph
        self._writer = self._writer or Writer(forward.network, task.prefix, task.output)
        given = {
            name: Given(
                forward.outputs[output_for_decoder(name)], forward.timelines.get(graph[name].timeline or "")
            )
            for name in task.given
        }
        search = BeamSearch(len(lengths), beam, task.max_length, y.device)
        starts = torch.full((len(lengths), 1), NOTHING, device=y.device)
        self._writer.write(starts, given, search.advance, task.max_length + 1)
        return torch.column_stack([search.best_scores.exp(), search.best_codes[:, : search.length]])


class AlignedObjective(SequenceObjective[AlignedSequence], of=AlignedSequence):
    def sequence_losses(self, y: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        return compute_ctc_losses(_pad_log_probabilities(y, lengths), lengths, self._to_known(target))

    def decode(self, y: Tensor, lengths: Tensor, forward: ForwardPass, beam: int) -> Tensor:
        log_probabilities = _pad_log_probabilities(y.double(), lengths)
        codes = search_alignments(log_probabilities, lengths, beam)
        return torch.column_stack([(-compute_ctc_losses(log_probabilities, lengths, codes)).exp(), codes])


def _pad_log_probabilities(y: Tensor, lengths: Tensor) -> Tensor:
    return Steps(lengths, y.device).pad(y.log_softmax(1)[:, None])
