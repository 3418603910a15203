"""Scoring the predicted mean of a count or an amount."""

import numpy as np

from layers.errors import InputError
from layers.tasks.tweedie.spec import TweedieRegression
from trainer.data.rows import Array, Samples, Split
from trainer.tasks.number.evaluator import RegressionEvaluator


class TweedieEvaluator(RegressionEvaluator[TweedieRegression], of=TweedieRegression):
    def check(self, split: Split) -> None:
        if negative := self.first_negative(split):
            raise make_negative_error(self.name, negative.value, negative.place)

    def rounding_scale(self, values: Array, samples: Samples) -> Array:
        """Give each prediction or the usual scale, whichever is larger, since rounding errors are factors here."""
        return np.asarray(np.maximum(super().rounding_scale(values, samples), values))


def make_negative_error(target: str, value: float, place: str) -> InputError:
    return InputError(
        f"`{target}` is {value:g}, and the loss `tweedie` takes no negative target",
        fix="correct it, or use the loss `mse`, which also learns means",
        place=place,
    )
