import math

import pytest

from trainer.figures.charts import Axis, Chart, Trace


@pytest.mark.parametrize(
    "values", [[0], [3, 3], [math.nan], [-1e-9, 1e-9], [1e15, 2e15], [1, math.inf]], ids=str
)
def test_any_values_give_an_axis_with_distinct_ticks(values):
    axis = Axis.over("x", values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7
    assert all(0 < axis.scale(value) < 1 for value in values if math.isfinite(value))


def test_a_line_leaves_out_what_is_not_finite():
    axis, line = Axis("", 0, 2, {}), Trace("line", [0, 1, 2], [0, math.nan, 2])
    assert Chart("", "", axis, axis, [line]).draw_path(line) == "M28.0 228.0 388.0 8.0"
