from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from layers.base import Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node
from layers.options import Name
from layers.shapes import Shape, image_shape
from layers.windows import Pair

if TYPE_CHECKING:
    from layers.wiring import Site

MAX_SCALE = 1024


class Resize(Layer, kind="resize"):
    """Resize an image by bilinear interpolation, without antialiasing. Give one of `size`, `scale` and `like`."""

    channels_last = True

    examples = [
        *(({"size": [5, 3], "mode": mode}, (2, 3, 4)) for mode in ("half_pixel", "align_corners", "legacy")),
        ({"size": 1, "mode": "align_corners"}, (1, 3, 3)),
        ({"scale": 1.5}, (2, 3, 4)),
    ]

    size: Pair | None = None
    """The output's height and width."""
    scale: Annotated[float, Field(gt=0, le=MAX_SCALE)] | None = None
    """A factor for the height and the width, which are then rounded down."""
    like: Name | None = None
    """A layer or an input whose height and width the output takes."""
    mode: Literal["half_pixel", "align_corners", "legacy"] = "half_pixel"
    """How the input and output grids are aligned: by pixel centres (`half_pixel`), by the corner pixels
    (`align_corners`), or by the top left corner (`legacy`).
    """

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if [self.size, self.scale, self.like].count(None) != 2:
            raise InputError(
                "the new size must be given in one way", fix="set one of `size`, `scale` and `like`"
            )
        return self

    def place(self, site: "Site", *sources: Node) -> Node:
        if self.like is None:
            return site.add(self, *sources)
        model = site.read(self.like)
        if len(model.shape) != 3:
            problem = f"`{self.like}` gives {model.shape}, which is no image"
            raise InputError(problem, fix="name a layer that gives (channels, height, width)", key=("like",))
        return site.add(self.model_copy(update={"size": list(model.shape[1:]), "like": None}), *sources)

    def output_shape(self, x: Shape) -> Shape:
        channels, *sizes = image_shape(x)
        return (channels, *(self.size or [max(int(size * (self.scale or 1)), 1) for size in sizes]))

    def mixing(self, old: int, new: int) -> list[list[float]]:
        """The `(new, old)` interpolation matrix of one axis: the weight of each input pixel in each output pixel.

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
        sizes = graph.node("Concat", graph.node("Shape", x, end=2), graph.shape[1:], axis=0)
        mode = "asymmetric" if self.mode == "legacy" else self.mode
        return graph.node("Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)
