"""Which tasks take their class weights out of the probabilities."""

import pytest

from layers.graph import Target
from layers.tasks.base import Decision
from layers.tasks.loss import Loss, choose_task


@pytest.mark.parametrize(
    ("task", "calibrate", "divisors"),
    [
        ("classes", True, [1.0, 3.0]),
        ("classes", False, None),
        ("mask", True, None),
        ("next_token", True, None),
    ],
)
def test_only_plain_classes_divide_their_weights_out(task, calibrate, divisors):
    loss = Loss.parse({"class_weights": {"b": 3}})
    chosen = choose_task("y", Target(task, ("a", "b")), loss, None, Decision(calibrate=calibrate))
    assert chosen.compute_class_weights([0.5, 0.5]) == [1.0, 3.0]
    assert chosen.compute_divisors([0.5, 0.5]) == divisors
