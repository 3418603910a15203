"""Each column's share in a model's predictions, from the checkpoint alone."""

from typing import TYPE_CHECKING

import numpy as np

from layers.errors import InputError
from trainer.data.tally import Tally
from trainer.explanation.background import as_rows, draw_typical_rows
from trainer.explanation.explainer import Explainer
from trainer.inputs.abilities import HoldsCells

if TYPE_CHECKING:
    from trainer.inference.model import Model

ROWS = 128


class NoShares(InputError, AttributeError):
    """Raised for a model without importances. As an `AttributeError`, it makes `hasattr` false."""


def measure_shares(model: "Model") -> dict[str, float]:
    """Give each column's mean absolute Shapley value on made-up typical rows, as a share of the sum, largest first.

    With several targets, it is the mean of the shares for each.
    """
    if not all(isinstance(each, HoldsCells) for each in model.encoding.inputs):
        raise NoShares(
            "importances need a model whose inputs are all numbers, dates or categories",
            fix="average the absolute values of `model.explain(frame)`",
        )
    rows = as_rows(draw_typical_rows(model.summary, ROWS))
    samples = model.encoding.encode(rows, Tally(), with_targets=False)
    explainers = [Explainer(model, name) for name in model.evaluators]
    sizes = [np.abs(each.explain(rows, samples).whys).mean(0) for each in explainers]
    shares = np.mean([each / (each.sum() or 1) for each in sizes], 0)
    return dict(sorted(zip(explainers[0].columns, shares.tolist(), strict=True), key=lambda item: -item[1]))
