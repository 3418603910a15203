"""The charts that several tasks draw, whose axes are both shares from 0 to 1."""

from collections.abc import Sequence

from trainer.data.rows import Array
from trainer.figures.charts import Axis, Chart, Trace

DIAGONAL = Trace("guide", [0, 1], [0, 1])


def draw_shares(title: str, caption: str, axes: tuple[str, str], traces: list[Trace]) -> Chart:
    """Make a chart whose two axes run from 0 to 1. `axes` holds the titles of x and of y."""
    return Chart(title, caption, Axis.over(axes[0], [0, 1]), Axis.over(axes[1], [0, 1]), traces)


def draw_calibration(
    caption: str, axes: tuple[str, str], stated: Array | Sequence[float], observed: Array
) -> Chart:
    """Chart the shares that were observed against the probabilities that a model stated, beside the diagonal."""
    traces = [DIAGONAL, Trace("line", stated, observed), Trace("dots", stated, observed)]
    return draw_shares("Calibration", caption, axes, traces)
