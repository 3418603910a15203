"""The real rows on which an export is checked, calibrated and scored."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from layers.errors import InputError, listing
from trainer.config.sources import AnySource
from trainer.data.rows import Indices, Rows, joined
from trainer.data.tally import Tally
from trainer.dataset.loading import load_labelled
from trainer.dataset.training_file import read_training_file
from trainer.evaluation.model import Model

CHECKED_ROWS = 64
CALIBRATION_ROWS = 1024


class RealRows:
    """`given` is the user's choice of data. The run's own files may be gone, or have changed."""

    def __init__(self, model: Model, given: AnySource | None) -> None:
        self.model = model
        self.data = model.config.data
        self.given = given

    def for_checking(self) -> Rows | None:
        if self.given is not None:
            return _drawn(self._given_rows, CHECKED_ROWS)
        with suppress(InputError):
            first = next(
                self.model.encoding.read(self.data.sources()["train"], self.data, with_targets=False), None
            )
            return _drawn(first, CHECKED_ROWS) if first else None
        return None

    def for_calibrating(self) -> Rows:
        if self.given is not None:
            return _drawn(self._given_rows, CALIBRATION_ROWS)
        try:
            rows, training, _ = self._own_rows
        except InputError as error:
            problem = f"--int8 needs rows, and those of training are lost: {error.mistakes[0].problem}"
            raise InputError(problem, fix="name some typical rows with --data") from None
        return _drawn(rows.take(training), CALIBRATION_ROWS)

    def for_scoring(self) -> tuple[str, Rows] | None:
        """The run's test data, else its validation rows, else the given rows if they have targets."""
        sources = self.data.sources()
        for name in ("test", "validation"):
            with suppress(InputError):
                if name in sources:
                    return name, self._labelled(sources[name])
        with suppress(InputError):
            rows, _, validation = self._own_rows
            if validation is not None:
                return "validation", rows.take(validation)
        with suppress(InputError):
            if self.given is not None:
                return "calibration", self._labelled(self.given)
        return None

    @cached_property
    def _given_rows(self) -> Rows:
        assert self.given is not None
        rows = joined(self.model.encoding.read(self.given, self.data, with_targets=False))
        if not rows:
            raise InputError("there are no rows", fix="give some typical rows", place=rows.table.source)
        return rows

    @cached_property
    def _own_rows(self) -> tuple[Rows, Indices, Indices | None]:
        """The training file, and which of its rows were trained and validated on."""
        encoding = self.model.encoding
        file = read_training_file(self.data, Tally(), encoding)
        learnt = file.learnt
        if lost := [name for name in encoding.input_fields if name not in learnt.rows]:
            raise InputError(f"{learnt.rows.table.source} no longer has {listing(lost)}", fix="restore it")
        return learnt.rows, file.training, file.validation

    def _labelled(self, source: AnySource) -> Rows:
        return load_labelled(source, self.data, self.model.encoding, Tally())[0]


def _drawn(rows: Rows, count: int) -> Rows:
    """At random, since a file may be sorted by class."""
    return rows.take(np.random.default_rng(0).permutation(len(rows))[:count])
