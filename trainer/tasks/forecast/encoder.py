"""A target that is the next steps of a series, and the default network for it."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from layers.graph import Target
from layers.tasks.forecast.spec import ForecastTarget
from layers.tasks.forecast.window.spec import HISTORY
from trainer.config.table_format import TableFormat
from trainer.data.rows import Field, Rows, TrainingField, as_float64
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.forecast.window.columns import cells_of
from trainer.tasks.number.encoder import QuantityEncoder
from trainer.tasks.recipe import Recipe

UNITS = 256
OFTEN = 0.15
"""The share of steps that must switch to or from 0 for a target to count as intermittent.

In addition, more than twice this share of the steps must be 0.
"""


def is_intermittent(values: pl.Series) -> bool:
    """Tell whether a target often switches between 0 and an amount from one step to the next, as slow sellers do."""
    amounts = values.drop_nulls().to_numpy()
    return bool(
        np.count_nonzero(np.diff(amounts == 0)) > OFTEN * len(amounts) and (amounts == 0).mean() > 2 * OFTEN
    )


class ForecastEncoder(QuantityEncoder, kind="forecast"):
    """Encodes the next steps of a series as `(windows, horizon)`, in the user's units, with NaN for a missing step."""

    horizon: int
    position: int
    """The index of this target among the series in the input `history`."""
    targets: int
    """How many series the input `history` holds."""
    is_anchored: bool = True
    """Whether the input `history` also holds each value's float32 rounding error, so that large values keep their
    precision.
    """
    is_intermittent: bool = False
    """Whether the target often switches between 0 and an amount. The default network then forecasts means, since
    medians of sparse amounts add up to too little."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        """Always return False. The forecast loader creates this encoder itself, so no field is matched to it."""
        return False

    def signature(self) -> Target:
        return ForecastTarget(
            "forecast",
            shape=(self.horizon,),
            position=self.position,
            series=self.targets,
            is_anchored=self.is_anchored,
        )

    def treatment(self) -> str:
        return f"a forecast of {self.horizon:,} steps"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        return EncodedTarget(as_float64(cells_of(rows, self.name)).reshape(-1, self.horizon).copy())

    def check_sentinels(self, rows: Rows, format: TableFormat) -> None:
        """Check for a placeholder such as -999, but only if the target has exactly one distinct negative value.

        The highest tenth of the values is not checked. Series have spikes and differ in scale, so a large value may be
        real.
        """
        values = as_float64(rows.column(self.name))
        if len(np.unique(values[values < 0])) == 1:
            super().check_sentinels(rows.take(np.flatnonzero(values <= np.nanquantile(values, 0.9))), format)

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        """List the layers of a residual network over the whole window. Its head also reads the history, as a linear
        model would."""
        windows = [each.name for each in inputs if not each.is_table_part]
        flat = [{"type": "flatten", "name": f"flat_{name}", "from": name} for name in windows]
        parts = [each["name"] for each in flat] + (["features"] if len(windows) < len(inputs) else [])
        are_sparse = all(isinstance(each, ForecastEncoder) and each.is_intermittent for each in targets)
        dense = {"type": "dense", "units": UNITS}
        block = ["relu", dense, "relu", {"type": "dropout", "rate": 0.25}, dense]
        return [
            *flat,
            *([{"type": "concat", "name": "joined", "from": parts}] if len(parts) > 1 else []),
            dense | {"name": "hidden"},
            {"type": "block", "name": "mix", "repeat": 2, "residual": True, "layers": block},
            {"type": "concat", "name": "with_history", "from": ["mix", f"flat_{HISTORY}"]},
            {"type": "head", "loss": "mse"} if are_sparse else "head",
        ]

    def recipe(self) -> Recipe:
        """Ask for weight decay and averaged weights, since overlapping windows make it easy to overfit."""
        return Recipe(optimizer={"weight_decay": 0.2}, averages_weights=True)
