"""Looking at each layer's values: `trace_level`, `track_gap_nans`, and the search for a non-finite value."""

import logging
from collections.abc import Callable
from functools import partial

from torch import Tensor

from layers.environment import Environment
from layers.errors import NonFiniteError
from layers.graph import Node

SHAPES, SUMMARIES, VALUES = 1, 1_000, 1_000_000

log = logging.getLogger("layers.trace")


def make_inspector(environment: Environment) -> Callable[[Node, Tensor], None] | None:
    """An observer that traces or checks each layer's output, or `None` if the environment asks for neither."""
    if environment.trace_level < SUMMARIES and not environment.track_gap_nans:
        return None

    def inspect(node: Node, y: Tensor) -> None:
        if environment.trace_level >= SUMMARIES:
            _trace(environment.trace_level, f"{node} output", y)
            if y.requires_grad:
                y.register_hook(partial(_trace, environment.trace_level, f"{node} gradient"))
        if environment.track_gap_nans and y.isnan().any():
            leak = (
                ", or let padding into a real step"
                if any(None in shape for shape in node.input_shapes)
                else ""
            )
            raise NonFiniteError(f"{node} made a NaN{leak}")

    return inspect


def _trace(level: int, title: str, tensor: Tensor) -> None:
    values = tensor.detach().double()
    if level >= VALUES or not values.numel():
        log.info("%s %s: %s", title, tuple(values.shape), values.tolist())
    else:
        summary = (float(each) for each in (values.abs().sum(), values.mean(), values.min(), values.max()))
        log.info(
            "%s %s: sum of |x| %.6g, mean %.4g, min %.4g, max %.4g", title, tuple(values.shape), *summary
        )


def require_finite(node: Node, y: Tensor) -> None:
    """Raise `NonFiniteError` if a layer's output `y` is not finite, or later its backward pass. Use it as an
    observer.
    """

    def check_gradients(into_inputs: tuple[Tensor | None, ...], _: object) -> None:
        if not all(gradient is None or gradient.isfinite().all() for gradient in into_inputs):
            raise NonFiniteError(f"{node} gave a gradient that is not finite")

    if not y.isfinite().all():
        raise NonFiniteError(f"{node} gave a value that is not finite")
    if y.grad_fn is not None:
        y.grad_fn.register_hook(check_gradients)
