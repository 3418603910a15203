"""Counting the missing, unknown and overlong values that encoding meets, for notes to the user."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from layers.errors import counted

SHOWN = 5
MOST_KEPT = 10_000
"""The most unseen values of a field that are kept when tallies are added up."""


@dataclass
class Tally:
    """Counts of the missing, unseen and overlong values met while encoding a source, mostly by field name."""

    blank_targets: int = 0
    remarks: list[str] = field(default_factory=list)
    empty_sequences: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    far_values: Counter[str] = field(default_factory=Counter)
    blank_steps: Counter[str] = field(default_factory=Counter)
    shortened: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of truncated samples. Each key is a field's name and a phrase for the length they were cut to."""
    unseen_values: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unseen_labels: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, other: "Tally") -> None:
        """Add the counts of another part of the same source."""
        self.blank_targets += other.blank_targets
        self.remarks = list(dict.fromkeys([*self.remarks, *other.remarks]))
        self.empty_sequences += other.empty_sequences
        self.missing += other.missing
        self.far_values += other.far_values
        self.blank_steps += other.blank_steps
        self.shortened += other.shortened
        for own, added in (
            (self.unseen_values, other.unseen_values),
            (self.unseen_labels, other.unseen_labels),
        ):
            for name, counts in added.items():
                own[name] = Counter(dict((own[name] + counts).most_common(MOST_KEPT)))

    def notes(self) -> list[str]:
        """Describe each count that is not zero, in a sentence for the user."""
        notes = list(dict.fromkeys(self.remarks))
        if self.empty_sequences:
            notes.append(f"empty sequences in {_list_counts(self.empty_sequences)}")
        if self.blank_targets:
            notes.append(f"{counted(self.blank_targets, 'row')} with a blank target left out")
        if blank := +self.blank_steps:
            notes.append(
                f"{counted(blank.total(), 'step')} with a blank target left out, in {_list_counts(blank)}"
            )
        if far := +self.far_values:
            notes.append(
                f"{counted(far.total(), 'value')} far outside the training range, in {_list_counts(far)}"
            )
        if missing := +self.missing:
            notes.append(f"{counted(missing.total(), 'missing value')}, in {_list_counts(missing)}")
        notes += [
            f"{counted(count, 'sample')} of `{name}` cut {how}"
            for (name, how), count in (+self.shortened).items()
        ]
        notes += [
            f"`{column}` has values not seen in training, which count as unknown: {_list_counts(values)}"
            for column, values in self.unseen_values.items()
            if values
        ]
        notes += [
            f"`{target}` has labels not seen in training, which count as wrong: {_list_counts(labels)}"
            for target, labels in self.unseen_labels.items()
            if labels
        ]
        return notes


def _list_counts(counter: Counter[str]) -> str:
    """List the commonest names with their counts, for a message."""
    ranked = sorted(counter.items(), key=lambda item: (-item[1], item[0]))
    more = f" and {len(ranked) - SHOWN:,} more" if len(ranked) > SHOWN else ""
    return ", ".join(f"`{name:.40}` ({count:,})" for name, count in ranked[:SHOWN]) + more
