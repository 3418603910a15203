"""Spans of tags in any usual scheme, counted as CoNLL's scorer does: a tag that continues nothing starts a span."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from layers.errors import InputError
from trainer.data.rows import Array, Indices, Split, values_of
from trainer.scores.metrics import Predictions, SumMetric, Terms

NO_SPAN = -1
OUTSIDE = "O"
SCHEMES = ("BIES", "BILU", "BMES", "BMEW")
"""Each tagging scheme's letters for a token's place in a span: first, inside, last and alone.

IO, IOB1, IOB2, IOE1 and IOE2 use a subset of `BIES`.
"""
OPENING, CLOSING = set("BSUW"), set("ELSUW")
NOTATIONS = (
    re.compile(r"(?P<role>[BIELMSUW])(?:[-_](?P<type>.+))?", re.IGNORECASE),
    re.compile(r"(?P<type>.+)[-_](?P<role>[BIELMSUW])", re.IGNORECASE),
)
"""The ways to write a tag with a role: the role first, as in `B-PER` or `B` alone, or last, as in `PER-B`."""
TYPE_ALONE = re.compile(r"(?P<role>)(?P<type>(?![Oo]$).+)")
"""Matches a tag that has a type and no role, such as `PER` on each word of a name."""


class Tag(NamedTuple):
    role: str
    type: str


def read_tag(label: str, notation: re.Pattern[str]) -> Tag | None:
    """Split a label into its role and its type, or give `None` for a label outside all spans, such as `O`."""
    match = notation.fullmatch(label)
    return Tag(match["role"].upper(), match["type"] or "") if match else None


def find_span_notation(labels: Sequence[str]) -> re.Pattern[str] | None:
    """Find the pattern by which these labels mark spans, or give `None` if they mark none.

    Labels mark spans if most have the roles of one scheme, or else if `O` is among them.
    """
    others = [label for label in labels if label.upper() != OUTSIDE]
    roles = {each: [tag.role for label in others if (tag := read_tag(label, each))] for each in NOTATIONS}
    notation, found = max(roles.items(), key=lambda item: len(item[1]))
    if 2 * len(found) > len(others) and any(set(found) <= set(scheme) for scheme in SCHEMES):
        return notation
    return TYPE_ALONE if OUTSIDE in labels else None


class SpanFinder:
    """Finds the spans that the codes of some labels mark."""

    def __init__(self, labels: Sequence[str], notation: re.Pattern[str]) -> None:
        tags = [read_tag(label, notation) for label in labels]
        self.type_names = list(dict.fromkeys(tag.type for tag in tags if tag))
        self.types = np.array([self.type_names.index(tag.type) if tag else NO_SPAN for tag in tags])
        """For each label, the index of its type, or `NO_SPAN`."""
        self._opens = np.array([tag is not None and tag.role in OPENING for tag in tags])
        self._closes = np.array([tag is not None and tag.role in CLOSING for tag in tags])

    def find(self, tags: Array, owners: Indices) -> Array:
        """Give `(steps, 2)`: the type and the end of the span that starts at each step, or `NO_SPAN` if none does."""
        types = self.types[tags]
        is_start = self._opens[tags] | (np.diff(owners, prepend=-1) != 0)
        is_start[1:] |= self._closes[tags[:-1]] | (types[1:] != types[:-1])
        starts = np.flatnonzero(is_start)
        spans = np.full((len(tags), 2), NO_SPAN)
        spans[starts] = np.column_stack([types[starts], np.append(starts, len(tags))[1:]])
        return spans


class SpanF1(SumMetric, name="span_f1", higher_is_better=True):
    """F1 over spans of tags. A predicted span is right if its start, its end and its type are all right."""

    remedy = "give tags such as `B-PER`, or name integer tags under `data.labels`"

    def __init__(self, labels: Sequence[str], notation: re.Pattern[str]) -> None:
        super().__init__()
        self._spans = SpanFinder(labels, notation)

    def check(self, split: Split, target: str) -> None:
        if (self._spans.types[values_of(split.target(target))] == NO_SPAN).all():
            raise InputError("they hold no span", fix="give them some")

    def terms(self, batch: Predictions) -> Terms:
        """Give F1's numerator and denominator for each step. Each span is counted at its first step."""
        chosen, actual = (self._spans.find(tags, batch.owners) for tags in (batch.answers, batch.actual))
        is_chosen, is_actual = chosen[:, 0] != NO_SPAN, actual[:, 0] != NO_SPAN
        is_right = is_actual & (chosen == actual).all(1)
        return np.column_stack([2.0 * is_right, is_chosen.astype(float) + is_actual])
