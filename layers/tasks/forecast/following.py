"""Intervals that follow a series: the rule's constants, and the rule in ONNX. `objective.py` has it in torch.

Take the lowest and the highest quantile of each step of the earlier forecasts. For each, find the factor on its
distance from the median with which it would just have reached the truth. The next forecast's distances are multiplied
by the factor that would have left as many misses as the levels promise. With little evidence, that factor is drawn
towards 1.
"""

from collections.abc import Sequence

from layers.export.builder import OnnxBuilder

NARROWEST, WIDEST = 0.25, 4.0
DOUBT = 3.0
"""The number of earlier forecasts, and likewise of promised misses, at which the factor counts half."""
SLACK = 1e-6
"""Added to a sum of shares before it is rounded down, so that rounding errors cannot change the result."""


def write_factor(graph: OnnxBuilder, earlier: str, actual: str, levels: Sequence[float], steps: int) -> str:
    """Write the nodes for each sample's factor, `(batch, 1, 1)`. `steps` counts the steps of all its precedents."""

    def apply(op: str, x: str, number: float | Sequence[float]) -> str:
        return graph.node(op, x, graph.constant(number, "float64"))

    def add_up(x: str, *axes: int) -> str:
        return graph.node("ReduceSum", x, axes, keepdims=0)

    def trust(evidence: str) -> str:
        squared = graph.node("Mul", evidence, evidence)
        return graph.node("Div", squared, apply("Add", squared, DOUBT**2))

    median = graph.node("Gather", earlier, [levels.index(0.5)], axis=3)
    offsets = graph.node("Sub", graph.node("Gather", earlier, [0, len(levels) - 1], axis=3), median)
    errors = graph.node("Sub", graph.node("Unsqueeze", actual, [3]), median)
    is_skipped = graph.node("Or", apply("Equal", offsets, 0), graph.node("IsNaN", errors))
    counted = graph.cast(graph.node("Not", is_skipped), "float64")
    needed = graph.node("Where", is_skipped, graph.constant(0, "float64"), graph.node("Div", errors, offsets))
    misses = add_up(apply("Mul", counted, [levels[0], 1 - levels[-1]]), 1, 2, 3)
    forecasts = add_up(apply("Min", add_up(counted, 2, 3), 1), 1)
    rank = graph.cast(apply("Max", apply("Sub", misses, 1 - SLACK), 0), "int64")
    largest_first = graph.node("TopK", graph.node("Flatten", needed), [2 * steps])
    best = graph.node("GatherElements", largest_first, graph.node("Unsqueeze", rank, [1]), axis=1)
    change = apply("Sub", apply("Min", apply("Max", graph.reshape(best, 1), NARROWEST), WIDEST), 1)
    change = graph.node("Mul", change, graph.node("Mul", trust(misses), trust(forecasts)))
    return graph.reshape(apply("Add", change, 1), 1, 1, 1)
