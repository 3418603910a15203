"""Which tokens of running text are held out."""

import numpy as np
import polars as pl

from trainer.data.rows import Array
from trainer.dataset.families import FEW_COPIES, MANY_VALUES, find_first_rows
from trainer.dataset.shared_inputs import LONG_TEXT


def hold_out_stretch(tokens: pl.Series, start: float, end: float, *, with_copies: bool) -> Array:
    """Mark the tokens to hold out: those between the fractions `start` and `end` of the text's length.

    With `with_copies`, all copies of a long repeated line go to the same split as its first copy, so that no held-out
    line is also trained on.
    """
    places = _find_first_places(tokens) if with_copies else np.arange(len(tokens))
    ordered = np.append(np.sort(places), len(tokens))
    low, high = (ordered[round(share * len(tokens))] for share in (start, end))
    is_held: Array = (low <= places) & (places < high)
    return is_held


def _find_first_places(tokens: pl.Series) -> Array:
    """Give each token the index that it has in the first copy of its line, or its own index if few lines repeat."""
    places = np.arange(len(tokens))
    line_of = (tokens == "\n").shift(fill_value=False).cum_sum().to_numpy()
    lines = (
        pl.DataFrame({"token": tokens, "line": line_of})
        .group_by("line", maintain_order=True)
        .agg(pl.col("token").str.join().str.strip_chars_end("\n"))["token"]
    )
    long_lines = lines.set(lines.str.len_bytes() < LONG_TEXT, None)
    if long_lines.drop_nulls().n_unique() < MANY_VALUES:
        return places
    starts = np.searchsorted(line_of, np.arange(len(lines)))
    firsts: Array = places + (starts[find_first_rows(long_lines)] - starts)[line_of]
    return firsts if np.mean(firsts != places) > FEW_COPIES else places
