"""Finding rows of totals. They hold valid numbers, so no later check would notice them."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

SUBTOTAL = (
    r"sub-? ?totals?|(grand|overall) totals?|(zwischen|gesamt)summe|sous-total|total g[ée]n[ée]ral|小计|小計"
)
TOTAL = rf"{SUBTOTAL}|totals?|sum|summe|gesamt|ergebnis|totale|totaal|合计|合計|总计|итого?"
LABEL = rf"(?i)^({TOTAL})([ :(]|$)|[ (]({TOTAL})[:)]?$"
"""The pattern of a cell that starts or ends with a word for a total. Most such cells are ordinary labels."""
MAX_LABEL_BYTES = 60
SUMMING_SHARE = 0.4
"""The share of distinct labels like `North Total` whose rows must be sums of other rows, for sums to count.

A lower share is put down to chance: among many ordinary labels, a few rows happen to add up.
"""
TOLERANCE = 0.002
"""The relative error allowed in a total, since its terms may have been rounded after summing."""


def find_labels(first_cells: pl.Series, frame: pl.DataFrame) -> pl.Series:
    """For each row, find a label such as `North Total` in its first filled cell or its second cell. Null if none."""
    leading = [first_cells, *(cells for cells in frame.get_columns()[1:2] if cells.dtype == pl.String)]
    cells = pl.DataFrame({str(index): cells for index, cells in enumerate(leading)})
    named = (pl.all().str.len_bytes() <= MAX_LABEL_BYTES) & pl.all().str.contains(LABEL)
    return cells.select(pl.coalesce(pl.when(named).then(pl.all()))).to_series()


def are_subtotals(labels: pl.Series, cells: pl.DataFrame) -> pl.Series:
    """Mark the rows that are subtotals.

    A row is one if its label is `Subtotal` or the like, or if at least half of the rows with its label are sums of
    other rows.
    """
    rows = labels.is_not_null().arg_true().to_numpy().astype(np.intp)
    adds_up = np.zeros(len(labels), bool)
    for numbers in _read_numeric_columns(cells):
        if not np.isin(np.nan_to_num(numbers), (0, 1)).all():  # flags add up too easily
            adds_up[rows] |= _are_sums(numbers, rows)
    label = pl.col("label")
    sums = label.is_not_null() & (pl.col("adds_up").mean().over(label) >= 0.5)
    beyond_chance = label.filter(sums).n_unique() >= SUMMING_SHARE * label.drop_nulls().n_unique()
    found = label.str.contains(rf"(?i)^({SUBTOTAL}):?$") | (sums & beyond_chance)
    return pl.DataFrame({"label": labels, "adds_up": adds_up}).select(found.fill_null(False)).to_series()


def ends_in_total(labels: pl.Series, cells: pl.DataFrame) -> bool:
    """Whether the last row is a grand total.

    It must be the only row called `Total`, and not look like ordinary data.
    """
    if len(labels) < 2 or not labels.tail(1).str.contains(rf"(?i)^({TOTAL}):?$").any():
        return False
    if (labels == labels[-1]).sum() > 1:
        return False
    if any(column[-1] is None and column[-2] is not None for column in cells):
        return True
    numbers = next(_read_numeric_columns(cells))
    if not numbers.size:
        return True
    above, last = np.nan_to_num(numbers[:-1]), numbers[-1]
    is_mean = np.isclose(last, above.mean(0), rtol=5 * TOLERANCE)
    return bool(
        (abs(last) > 2 * abs(above).max(0)).any()
        or _match_mostly(_are_close(last, above.sum(0)) | is_mean, last)
    )


def _read_numeric_columns(cells: pl.DataFrame) -> Iterator[NDArray[np.float64]]:
    """Yield the numeric columns as a (rows, columns) array, once for each decimal mark. Other cells are NaN."""
    text = pl.col(pl.String)
    numeric = cells.select(pl.selectors.numeric(), pl.when(text.str.contains(r"^\W*\d[\d\W]*$")).then(text))
    for mark in ".,":
        digits = text.str.replace_all(rf"[^-\d{mark}]", "").str.replace(",", ".", literal=True)
        numbers = numeric.with_columns(digits).cast(pl.Float64, strict=False)
        filled = [column.to_numpy() for column in numbers if column.count()]
        yield np.column_stack(filled) if filled else np.empty((len(cells), 0))


def _are_sums(numbers: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each candidate total in `rows`, whether it is the sum of a run of ordinary rows.

    Three runs are tried: back to the previous candidate, on to the next candidate, and back to the first row.
    """
    data = np.nan_to_num(numbers)
    data[rows] = 0
    running = data.cumsum(0)
    so_far = running[rows]
    since_previous = np.diff(so_far, axis=0, prepend=0)
    until_next = np.diff(so_far, axis=0, append=running[-1:])
    stated = numbers[rows]
    found = [_match_mostly(_are_close(stated, sums), stated) for sums in (since_previous, until_next, so_far)]
    return np.asarray(found).any(0).ravel()


def _are_close(stated: NDArray[np.float64], sums: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(np.isclose(stated, sums, rtol=TOLERANCE) & (stated != 0))


def _match_mostly(matches: NDArray[np.bool_], stated: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether half or more of a row's numbers match their sums. The others may be prices, shares or years."""
    return np.asarray(matches.any(-1) & (2 * matches.sum(-1) >= (np.nan_to_num(stated) != 0).sum(-1)))
