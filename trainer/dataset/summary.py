"""What a checkpoint keeps of its training data: how each column was distributed on its own, and never a row."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import polars as pl

from layers.options import Options
from trainer.data.codes import codes_of, count_labels
from trainer.data.rows import MICROSECONDS_PER_DAY, Array, Samples, Split, as_float64, values_of
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import sampler_for
from trainer.inputs.abilities import HoldsCells
from trainer.inputs.measures import UNKNOWN_LABEL, Measure

OUT_OF_FOLD = "out of fold"
QUANTILES = 64
ROWS_PER_QUANTILE = 3
MOST_ROWS, MOST_VALUES, FEWEST_ROWS = 50_000, 20_000_000, 400
"""A summary is made from a random sample of the training rows, within these bounds on the rows and their values."""


class Distribution(Options):
    """How often one measure of a column fell into each of some slots. The last slot is for missing values."""

    column: str
    aspect: str
    """What was measured, such as `length`. Empty for the column's own cells."""
    counts: list[int]

    @abstractmethod
    def count(self, values: pl.Series) -> Array:
        """Count how many of `values` fall into each slot."""

    @abstractmethod
    def list_slot_values(self) -> pl.Series:
        """Give a value that stands for each slot."""

    def find_quantiles(self, levels: Array) -> pl.Series:
        """Give the value at each of `levels`, from 0 to 1. Evenly spread levels imitate the training data."""
        slots = np.searchsorted(np.cumsum(self.counts), levels * sum(self.counts))
        return self.list_slot_values().gather(slots).rename(self.column)


class NumberDistribution(Distribution):
    """The distribution of numbers or dates. Slots alternate: below the first edge, at it, up to the next, and so on."""

    edges: list[float]
    """Distinct quantiles of the values, in rising order. Dates are days since 1970."""
    is_date: bool

    @classmethod
    def of(cls, measure: Measure) -> Self:
        known = as_float64(measure.values.drop_nulls())
        known = known[np.isfinite(known)]
        count = int(np.clip(len(known) // ROWS_PER_QUANTILE, 1, QUANTILES))
        levels = np.arange(1, count + 1) / count
        edges = np.unique(np.quantile(known, levels, method="inverted_cdf")) if len(known) else np.zeros(1)
        is_date = measure.values.dtype.is_temporal()
        empty = cls(
            column=measure.column, aspect=measure.aspect, counts=[], edges=edges.tolist(), is_date=is_date
        )
        return empty.model_copy(update={"counts": empty.count(measure.values).tolist()})

    def count(self, values: pl.Series) -> Array:
        known = as_float64(values.drop_nulls())
        slots = np.searchsorted(self.edges, known, "left") + np.searchsorted(self.edges, known, "right")
        return np.append(np.bincount(slots, minlength=2 * len(self.edges) + 1), values.null_count())

    def list_slot_values(self) -> pl.Series:
        values = pl.Series([*np.repeat(self.edges, 2).tolist(), self.edges[-1], None], dtype=pl.Float64)
        if not self.is_date:
            return values
        return (values * MICROSECONDS_PER_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))


class LabelDistribution(Distribution):
    """The distribution of labels. There is a slot for each of `labels`, and then one for all others."""

    labels: list[str]
    """The labels, with the commonest first."""

    @classmethod
    def of(cls, measure: Measure) -> Self:
        found = count_labels(measure.values)
        labels = sorted(found.keys() - {UNKNOWN_LABEL}, key=lambda label: (-found[label], label))
        counts = [*(found[label] for label in labels), found[UNKNOWN_LABEL], measure.values.null_count()]
        return cls(column=measure.column, aspect=measure.aspect, counts=counts, labels=labels)

    def count(self, values: pl.Series) -> Array:
        codes = codes_of(values.drop_nulls(), self.labels, first=1)
        others, *known = np.bincount(codes, minlength=len(self.labels) + 1)
        return np.array([*known, others, values.null_count()])

    def list_slot_values(self) -> pl.Series:
        return pl.Series([*self.labels, UNKNOWN_LABEL, None], dtype=pl.String)


AnyDistribution = NumberDistribution | LabelDistribution


class Summary(Options):
    """What a model's training data, its predictions and its scores were like."""

    columns: list[AnyDistribution] = []
    """The measures of the inputs. Empty for a model whose samples are not rows."""
    usual: dict[str, list[Any]] = {}
    """For each input that is no part of a table, the numbers from which its encoder makes a blank."""
    predictions: list[AnyDistribution] = []
    """The predictions for held-out rows, for each target with one answer for each row."""
    scores: dict[str, dict[str, dict[str, float]]] = {}
    """The scores by split, such as `validation`, then by target and metric."""

    def find_cells(self) -> dict[str, AnyDistribution]:
        """Give the distribution of each column of a table, by its name."""
        return {each.column: each for each in self.columns if not each.aspect}


def summarise_measure(measure: Measure) -> AnyDistribution:
    return (LabelDistribution if measure.values.dtype == pl.String else NumberDistribution).of(measure)


def measure_inputs(encoding: Encoding, samples: Samples) -> Iterator[Measure]:
    for encoder in encoding.inputs:
        yield from encoder.measure(samples.inputs[encoder.name])


def draw_for_summary(split: Split) -> Split:
    """Draw as many of a split's samples as a summary needs."""
    size = float(sampler_for(split).sizes(split.rows[:FEWEST_ROWS]).mean())
    return split.draw(int(np.clip(MOST_VALUES / max(size, 1), FEWEST_ROWS, MOST_ROWS)))


def summarise_inputs(encoding: Encoding, training: Split) -> Summary:
    """Summarise the inputs of the training rows."""
    samples = sampler_for(training).take(draw_for_summary(training).rows)
    others = (each for each in encoding.inputs if not isinstance(each, HoldsCells))
    return Summary(
        columns=list(map(summarise_measure, measure_inputs(encoding, samples))),
        usual={each.name: each.find_usual(values_of(samples.inputs[each.name])).tolist() for each in others},
    )


def join_measures(chunks: Iterable[Iterable[Measure]]) -> list[Measure]:
    """Join the measures of several chunks of samples, each of which has the same ones in the same order."""
    by_measure = zip(*chunks, strict=True)
    return [parts[0]._replace(values=pl.concat(each.values for each in parts)) for parts in by_measure]
