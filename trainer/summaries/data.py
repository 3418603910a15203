"""What a dataset holds: how many samples each split has, and how each field is encoded."""

from collections import defaultdict

from rich.filesize import decimal

from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset
from trainer.figures.blocks import TextTable

MOST_NAMES = 8
"""The most fields that a row of the table lists in full."""
NAMES_KEPT = 3
"""How many fields are still named in a row that has more than `MOST_NAMES`."""


def describe_splits(dataset: Dataset) -> list[str]:
    """Say in a few lines how many samples each split has, and how the validation samples were chosen."""
    noun = dataset.sampler.noun
    splits = dataset.splits | {"train": dataset.training}
    counts = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
    reason = dataset.split_reason and f"Validation {noun}: {dataset.split_reason}"
    lines = (dataset.summary, f"{noun.capitalize()}: {counts}", reason)
    return [*filter(None, (*lines, describe_sample(dataset)))]


def describe_sample(dataset: Dataset) -> str | None:
    """Say how a table beyond memory was sampled."""
    if dataset.large is None:
        return None
    sample = dataset.large.describe_sample()
    return f"Large table: its types, encodings and any validation rows come from {sample}, drawn at random"


def describe_cache(dataset: Dataset) -> str | None:
    """Say where a large table is cached. This is for the terminal alone, since pages are passed on."""
    if dataset.large is None or not dataset.large.is_needed:
        return None
    return f"Cache: {decimal(dataset.large.cached.size)} in {dataset.large.cached.folder}"


def tabulate_fields(encoding: Encoding, *, every_name: bool) -> TextTable:
    """List the fields, with a row for each way of encoding them.

    Without `every_name` a long row is cut short, but the fields that are left out of training are always named.
    """
    by_treatment = defaultdict(list)
    for name, treatment in encoding.treatments().items():
        by_treatment[treatment].append(name)
    rows = []
    for treatment, names in by_treatment.items():
        if every_name or len(names) <= MOST_NAMES or treatment.startswith("left out"):
            rows.append((treatment, ", ".join(names)))
        else:
            rows.append((treatment, f"{', '.join(names[:NAMES_KEPT])} and {len(names) - NAMES_KEPT} more"))
    caption = "What was done with each, as learnt from the training rows."
    return TextTable("Fields", caption, ("taken as", "fields"), rows, text_columns=2)
