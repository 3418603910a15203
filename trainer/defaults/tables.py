"""The default network for a table: a small ensemble over binned numbers, sized by the data."""

from typing import Any

from layers.shapes import feature_count
from trainer.dataset.loading import Dataset

ROWS_PER_BIN = 100
ROWS_PER_BINNED_COLUMN = 40
MOST_BINS = 64
MOST_BINNED_FEATURES = 1024
LEAST_BINS = 4


def table_layers(dataset: Dataset) -> list[Any]:
    """Bins let a network bend where a tree would split, but they need rows: few rows or many columns get none."""
    rows, numbers = len(dataset.splits["train"]), dataset.encoding.input_signatures().get("numbers")
    width = feature_count(numbers.output_shape()) if numbers else 0
    bins = min(rows // ROWS_PER_BIN, MOST_BINS, MOST_BINNED_FEATURES // max(width, 1))
    is_binned = bins >= LEAST_BINS and 0 < width <= rows / ROWS_PER_BINNED_COLUMN
    binned = [
        {"type": "piecewise_linear", "name": "binned", "from": "numbers", "bins": bins, "size": 8},
        {"type": "concat", "from": ["binned", "features"]},
    ]
    units = 96 if rows < 100_000 else 192
    member: list[Any] = []
    for name in ("hidden", "hidden_2"):
        member += [{"type": "dense", "name": name, "units": units, "bias": False}, "batch_norm", "relu"]
        member += [{"type": "dropout", "rate": 0.2}]
    return [
        *(binned if is_binned else []),
        {"type": "ensemble", "members": 4, "layers": [*member, "head"]},
    ]
