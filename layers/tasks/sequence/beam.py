"""Beam search over what a decoder writes."""

import math

import torch
from torch import Tensor

from layers.runtime.writing import Continuations
from layers.tasks.sequence.target import NOTHING


class BeamSearch:
    """Keeps each sample's `beam` likeliest unfinished sequences, and its likeliest finished one.

    A beam of 1 is greedy search. Scores are log-probabilities, which only fall as a sequence grows. So a sample is done
    once none of its unfinished sequences is likelier than the finished one.
    """

    def __init__(self, samples: int, beam: int, max_length: int, device: torch.device) -> None:
        self.beam = beam
        self.max_length = max_length
        self.best_scores = torch.full((samples,), -math.inf, dtype=torch.float64, device=device)
        self.best_codes = torch.full((samples, max_length), NOTHING, device=device)
        self._open = torch.arange(samples, device=device)
        self._scores = self.best_scores.new_zeros(samples, 1)  # (open samples, candidates)
        self._codes = self.best_codes.new_zeros(samples, 0)  # (open samples * candidates, length)

    @property
    def length(self) -> int:
        """The number of units in each unfinished sequence."""
        return self._codes.shape[1]

    def advance(self, logits: Tensor) -> Continuations:
        """Add a unit to the unfinished sequences, given the network's `(sequences, width)` for the next one."""
        (count, candidates), width = self._scores.shape, logits.shape[1]
        totals = self._scores.reshape(-1, 1) + logits.double().log_softmax(1)
        if self.length == self.max_length:
            totals[:, NOTHING + 1 :] = -math.inf
        scores, places = totals.reshape(count, -1).topk(min(self.beam, candidates * width))
        firsts = candidates * torch.arange(count, device=logits.device)
        rows, codes = firsts[:, None] + places // width, places % width

        ended, which = scores.masked_fill(codes != NOTHING, -math.inf).max(1, keepdim=True)
        is_better = ended[:, 0] > self.best_scores[self._open]
        self.best_scores[self._open[is_better]] = ended[is_better, 0]
        self.best_codes[self._open[is_better], : self.length] = self._codes[
            rows.gather(1, which)[is_better, 0]
        ]

        scores = scores.masked_fill(codes == NOTHING, -math.inf)
        goes_on = scores.amax(1) > self.best_scores[self._open]
        rows, codes = rows[goes_on].flatten(), codes[goes_on].flatten()
        self._open, self._scores = self._open[goes_on], scores[goes_on]
        self._codes = torch.cat([self._codes[rows], codes[:, None]], 1)
        return Continuations(rows, codes)
