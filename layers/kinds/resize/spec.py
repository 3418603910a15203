from typing import Literal

from layers.base import Layer
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape, image_shape
from layers.windows import Pair


class Resize(Layer, kind="resize"):
    """Resize an image by bilinear interpolation, without antialiasing."""

    examples = [
        *(({"size": [5, 3], "mode": mode}, (2, 3, 4)) for mode in ("half_pixel", "align_corners", "legacy")),
        ({"size": 1, "mode": "align_corners"}, (1, 3, 3)),
    ]

    size: Pair
    """The output's height and width."""
    mode: Literal["half_pixel", "align_corners", "legacy"] = "half_pixel"
    """What lines up: the centres of the pixels, the corner pixels, or the top left corners."""

    def output_shape(self, x: Shape) -> Shape:
        return (image_shape(x)[0], *self.size)

    def mixing(self, old: int, new: int) -> list[list[float]]:
        """`(new, old)`: the share of each source pixel in each output pixel, along one axis.

        >>> Resize(size=4, mode="legacy").mixing(2, 4)
        [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0], [0.0, 1.0]]
        """

        def position(index: int) -> float:
            if self.mode == "align_corners":
                return index * (old - 1) / max(new - 1, 1)
            return index * old / new if self.mode == "legacy" else (index + 0.5) * old / new - 0.5

        places = [min(max(position(index), 0.0), old - 1.0) for index in range(new)]
        return [[max(0.0, 1 - abs(place - pixel)) for pixel in range(old)] for place in places]

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        sizes = graph.node("Concat", graph.node("Shape", x, end=2), self.size, axis=0)
        mode = "asymmetric" if self.mode == "legacy" else self.mode
        return graph.node("Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)
