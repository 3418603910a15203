"""What a dataset holds: how many samples each split has, and how each field is encoded."""

from collections import defaultdict
from collections.abc import Iterator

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
    return [*filter(None, lines), *describe_large_table(dataset)]


def describe_large_table(dataset: Dataset) -> Iterator[str]:
    """Say how a table beyond memory was sampled, and where it is cached. Any other gives no line."""
    if (table := dataset.large) is None:
        return
    yield (
        f"Large table: its types, encodings and any validation rows come from "
        f"{table.describe_sample()}, drawn at random"
    )
    if table.is_needed:
        yield f"Cache: {decimal(table.cached.size)} in {table.cached.folder}"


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
