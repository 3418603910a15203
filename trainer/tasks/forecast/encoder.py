"""A target that is the next steps of a series, and the default network for it."""

from collections.abc import Mapping, Sequence

import numpy as np

from layers.graph import Target
from layers.tasks.forecast.spec import ForecastTarget
from trainer.config.table_format import TableFormat
from trainer.data.rows import Field, Rows, Split, TrainingField, as_float64
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.tasks.abilities import HasPretrainedNetwork
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.forecast.network import build_network
from trainer.tasks.forecast.sparse import MeanLossName
from trainer.tasks.forecast.window.columns import cells_of
from trainer.tasks.number.encoder import QuantityEncoder
from trainer.tasks.recipe import Recipe

DEFAULT_MODEL = "amazon/chronos-2"
SCARCE_WINDOWS = 2000
"""With fewer training windows than this, a published model is likely to beat a new network."""


class ForecastEncoder(QuantityEncoder, HasPretrainedNetwork, kind="forecast"):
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
    mean_loss: MeanLossName | None = None
    """For a sparse target, the loss with which the default network learns its means and not its medians."""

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

    def suggest_pretrained(self, training: Split) -> str | None:
        if len(training) >= SCARCE_WINDOWS:
            return None
        return f"with {len(training):,} training windows, `network=pretrained` is likely to forecast better"

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        losses = {each.mean_loss for each in targets if isinstance(each, ForecastEncoder)}
        if is_pretrained:
            layer = {"type": "pretrained_forecast", "name": "head", "model": DEFAULT_MODEL}
            return [layer if losses == {None} else layer | {"loss": "mse"}]
        loss = losses.pop() if len(losses) == 1 else "mse"
        return build_network(inputs, self.horizon * self.targets, loss)

    def recipe(self) -> Recipe:
        """Ask for weight decay and averaged weights, since overlapping windows make it easy to overfit."""
        return Recipe(optimizer={"weight_decay": 0.2}, averages_weights=True)
