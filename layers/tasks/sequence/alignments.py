"""CTC: the probability of a sequence over all its alignments with the steps, and the search for the likeliest.

`log_probabilities` are `(samples, steps, width)`, of which each sample has the first `lengths` steps. Sequences are
`(samples, longest)` of codes, padded with `NOTHING`.
"""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from layers.tasks.sequence.target import NOTHING

NEGLIGIBLE = 1e-4
"""A beam search does not try a unit at a step where it is less likely than this."""


def compute_ctc_losses(log_probabilities: Tensor, lengths: Tensor, codes: Tensor) -> Tensor:
    """Give each sequence's negative log-probability, which is infinite if its steps are too few.

    A run refuses such rows before it starts. While training, only an augmentation that shortens an input can make one,
    and that draw is passed over.
    """
    counts = (codes != NOTHING).sum(1)
    return F.ctc_loss(
        log_probabilities.transpose(0, 1),
        F.pad(codes, (0, 1)),  # torch takes no empty tensor
        lengths,
        counts.cpu(),
        blank=NOTHING,
        reduction="none",
        zero_infinity=log_probabilities.requires_grad,
    )


def search_alignments(log_probabilities: Tensor, lengths: Tensor, beam: int) -> Tensor:
    """Find each sample's likeliest sequence. A beam of 1 takes the likeliest code at each step."""
    found = []
    for own, length in zip(log_probabilities.cpu(), lengths.tolist(), strict=True):
        merged = own[:length].argmax(1).unique_consecutive()
        candidates = [merged[merged != NOTHING]]
        if beam > 1:
            candidates += [
                torch.tensor(each, dtype=torch.long) for each in _search_prefixes(own[:length], beam)
            ]
            count = len(candidates)
            losses = compute_ctc_losses(
                own.expand(count, -1, -1), torch.full((count,), length), _pad(candidates)
            )
            candidates = [candidates[int(losses.argmin())]]
        found += candidates
    return _pad(found).to(log_probabilities.device)


def _pad(sequences: list[Tensor]) -> Tensor:
    return pad_sequence(sequences, batch_first=True, padding_value=NOTHING)


def _search_prefixes(log_probabilities: Tensor, beam: int) -> list[tuple[int, ...]]:
    """Prefix beam search (Hannun and others, 2014) over one sample's `(steps, width)`.

    Each prefix has two probabilities: of its alignments that end in a blank, and of those that end in its last unit.
    """
    probabilities = log_probabilities.exp()
    likeliest = 1 + probabilities[:, 1:].topk(min(beam, probabilities.shape[1] - 1)).indices
    kept: dict[tuple[int, ...], list[float]] = {(): [1.0, 0.0]}
    for step, codes in zip(probabilities.numpy(), likeliest.tolist(), strict=True):
        grown: defaultdict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
        tried = [code for code in codes if step[code] >= NEGLIGIBLE]
        for prefix, (after_blank, after_unit) in kept.items():
            grown[prefix][0] += (after_blank + after_unit) * step[NOTHING]
            if prefix:
                grown[prefix][1] += after_unit * step[prefix[-1]]
            for code in tried:
                is_repeat = prefix[-1:] == (code,)
                grown[*prefix, code][1] += (after_blank if is_repeat else after_blank + after_unit) * step[
                    code
                ]
        best = sorted(grown.items(), key=lambda item: -sum(item[1]))[:beam]
        scale = sum(best[0][1]) or 1.0  # or a long sample's probabilities would underflow
        kept = {prefix: [each / scale for each in pair] for prefix, pair in best}
    return list(kept)
