"""The worst outputs of a sequence model, lined up against the truth."""

from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from trainer.figures.blocks import Block, LinedUp, Stretch
from trainer.tasks.result import EvaluationResult

SHOWN = 12


def line_up(actual: Sequence[str], predicted: Sequence[str], joiner: str) -> list[Stretch]:
    """Cut two sequences into the stretches in which they agree and differ, by their fewest edits.

    >>> [tuple(each) for each in line_up("colour", "kolor", "")]
    [('c', 'k'), ('olo', 'olo'), ('u', ''), ('r', 'r')]
    """
    return [
        Stretch(
            joiner.join(actual[each.src_start : each.src_end]),
            joiner.join(predicted[each.dest_start : each.dest_end]),
        )
        for each in Levenshtein.opcodes(actual, predicted)
    ]


def draw_worst_outputs(result: EvaluationResult, joiner: str) -> Iterator[Block]:
    errors, labels = result.detail("errors"), ["", *result.labels]
    worst = np.argsort(-errors, kind="stable")[: min(SHOWN, np.count_nonzero(errors))]
    pairs = zip(result.detail("actual")[worst], result.detail("answer")[worst], strict=True)
    lines = [
        line_up([labels[code] for code in actual], [labels[code] for code in answer], joiner)
        for actual, answer in pairs
    ]
    if lines:
        caption = "The outputs that need the most edits, each under its truth. Differences are marked."
        yield LinedUp("Worst outputs", caption, lines, is_spaced=bool(joiner))
