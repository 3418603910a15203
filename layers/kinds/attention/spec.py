from pydantic import PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.shapes import Shape, sequence_shape

SLOWEST_WAVELENGTH = 10_000.0


class Attention(Layer, kind="attention"):
    """Multi-head self-attention over the real steps of a sequence, keeping its width.

    Positions are rotary (Su and others, "RoFormer", 2021): each head's queries and keys are turned by angles
    that grow with the step, so attention can depend on distance, at any length. The tensors have the layout
    of torch's `MultiheadAttention`. For a transformer, put this and a dense pair in residual blocks.
    """

    examples = [
        ({"heads": 2}, (None, 8)),
        ({"causal": True}, (None, 3)),
        ({"heads": 2, "positions": False}, (4, 6)),
    ]

    heads: PositiveInt = 1
    """The number of heads, which share the features equally."""
    causal: bool = False
    """Let each step see only itself and earlier ones."""
    positions: bool = True
    """Without them, the order of the steps makes no difference."""

    def output_shape(self, x: Shape) -> Shape:
        if sequence_shape(x)[1] % self.heads:
            fix = "choose `heads` that divides the number of features"
            raise InputError(f"cannot share its input among {self.heads} heads", fix=fix, key=("heads",))
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        width = sequence_shape(x)[1]
        init = Uniform.for_fan_in(width)
        return {
            "in_proj_weight": Param((3 * width, width), init),
            "in_proj_bias": Param((3 * width,)),
            "out_proj_weight": Param((width, width), init),
            "out_proj_bias": Param((width,)),
        }

    def spans_time(self, x: Shape) -> bool:
        return True

    def turning_rates(self, head_size: int) -> list[float]:
        """Radians per step for each pair of features `(i, i + pairs)`. An odd feature is left unturned."""
        pairs = head_size // 2 if self.positions else 0
        return [SLOWEST_WAVELENGTH ** (-pair / pairs) for pair in range(pairs)]
