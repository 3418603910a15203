"""The real rows on which an export is checked, calibrated and scored."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from layers.errors import InputError
from trainer.config.sources import AnySource
from trainer.data.rows import Rows, join_rows
from trainer.inference.model import Model

CHECKED_ROWS = 64
CALIBRATION_ROWS = 1024


class RealRows:
    """Finds rows for an export: in the source `given` by the user, or else in the run's files if they remain."""

    def __init__(self, model: Model, given: AnySource | None) -> None:
        self.model = model
        self.data = model.config.data
        self.given = given

    def draw_for_checking(self) -> Rows | None:
        """Draw a few rows on which to compare the export with `predict`, or give `None` if there are none to read."""
        if self.given is not None:
            return _draw(self._given_rows, CHECKED_ROWS)
        with suppress(InputError):
            first = next(
                self.model.loader.read_input_rows(self.data.sources()["train"], self.model.encoding), None
            )
            return _draw(first, CHECKED_ROWS) if first else None
        with suppress(InputError):  # the training file need not hold all that predicting takes
            training, validation = self._own_rows
            return _draw(validation or training, CHECKED_ROWS)
        return None

    def draw_for_calibrating(self) -> Rows:
        """Draw the rows used to calibrate an int8 model's activation ranges. Raises `InputError` if there are none."""
        if self.given is not None:
            return _draw(self._given_rows, CALIBRATION_ROWS)
        try:
            training, _ = self._own_rows
        except InputError as error:
            problem = f"--int8 needs rows, and those of training are lost: {error.mistakes[0].problem}"
            raise InputError(problem, fix="name some typical rows with --data") from None
        return _draw(training, CALIBRATION_ROWS)

    def find_for_scoring(self) -> tuple[str, Rows] | None:
        """Find rows with targets, and their split's name: test rows, else validation rows, else the given ones."""
        sources = self.data.sources()
        for name in ("test", "validation"):
            with suppress(InputError):
                if name in sources:
                    return name, self._read_labelled(sources[name])
        with suppress(InputError):
            _, validation = self._own_rows
            if validation is not None:
                return "validation", validation
        with suppress(InputError):
            if self.given is not None:
                return "calibration", self._read_labelled(self.given)
        return None

    @cached_property
    def _given_rows(self) -> Rows:
        assert self.given is not None
        rows = join_rows(self.model.loader.read_input_rows(self.given, self.model.encoding))
        if not rows:
            raise InputError("there are no rows", fix="give some typical rows", place=rows.table.source)
        return rows

    @cached_property
    def _own_rows(self) -> tuple[Rows, Rows | None]:
        return self.model.loader.read_training_rows(self.model.encoding)

    def _read_labelled(self, source: AnySource) -> Rows:
        return self.model.loader.read_labelled_rows(source, self.model.encoding)


def _draw(rows: Rows, count: int) -> Rows:
    """Draw up to `count` rows. They are drawn at random, since a file may be sorted by class."""
    return rows.take(np.random.default_rng(0).permutation(len(rows))[:count])
