import math
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.options import Share
from layers.shapes import Shape, feature_count, fixed, is_ragged

TimeConstant = Annotated[float, Field(allow_inf_nan=True)]


class BatchNorm(Layer, kind="batch_norm"):
    """Batch normalisation: `y = weight * (x - mean) / sqrt(variance + epsilon) + bias`.

    Training uses the batch's statistics and updates running ones, which start from the first batch. Inference uses the
    running statistics. A training batch with only one value per statistic also uses them, and does not update them.
    With `blend`, training mixes the batch's mean and inverse standard deviation with the running ones, and the backward
    pass scales the batch's part of the gradient by `1 - blend`, as CNTK does.
    """

    keeps_features = True
    overwritable = True
    channels_last = True
    examples = [
        ({}, (4,)),
        ({}, (3, 2, 2)),
        ({"spatial": False}, (2, 2, 3)),
        ({"spatial": True, "time_constant": 6}, (3, 4)),
        ({}, (3, 4)),
        ({"time_constant": -1}, (None, 3)),
        ({"blend": 0.4}, (3, 2, 2)),
        ({"blend_time_constant": math.inf}, (3,)),
    ]

    spatial: bool | None = None
    """If true, keep a mean and a variance for each channel (axis 0); if false, for each value of a sample. By default
    images have them per channel, and sequences per feature.
    """
    epsilon: PositiveFloat = 1e-5
    """Added to the variance."""
    momentum: Share = 0.1
    """The weight of each batch in the running statistics."""
    time_constant: TimeConstant | None = None
    """An alternative to `momentum`, which becomes `1 - exp(-n / time_constant)` for a batch of `n` samples or steps. -1
    gives the plain average of all batches, and `.inf` keeps the first batch's statistics.
    """
    blend: Share = 0.0
    """The weight of the running statistics in the normalisation while training."""
    blend_time_constant: Annotated[TimeConstant, Field(ge=0)] | None = None
    """An alternative to `blend`, which becomes `blend_time_constant / (blend_time_constant + n)` for a batch of `n`
    samples or steps.
    """

    @model_validator(mode="after")
    def _each_factor_once(self) -> Self:
        for factor, constant in (("momentum", "time_constant"), ("blend", "blend_time_constant")):
            if getattr(self, constant) is None:
                continue
            if getattr(self, factor) != BatchNorm.model_fields[factor].default:
                raise InputError(
                    f"has both `{factor}` and `{constant}`", fix="keep one of them", key=(factor,)
                )
            if math.isnan(getattr(self, constant)):
                raise InputError(f"`{constant}` is NaN", fix="give a number, or `.inf`", key=(constant,))
        return self

    def factors(self, samples: int, seen: float) -> tuple[float, float]:
        """The averaging and blend factors for a training batch, after `seen` earlier samples.

        >>> BatchNorm(time_constant=-1, blend_time_constant=30).factors(samples=10, seen=30)
        (0.25, 0.75)
        """
        if seen == 0:
            return 1.0, 0.0
        average, blend = self.momentum, self.blend
        if (constant := self.time_constant) is not None:
            decay = math.exp(-samples / constant) if constant > 0 else 0.0
            average = samples / (samples + seen) if constant < 0 else 1 - decay
        if (constant := self.blend_time_constant) is not None:
            blend = 1 - samples / (constant + samples)
        return average, blend

    def is_per_channel(self, x: Shape) -> bool:
        return len(x) > 1 and not is_ragged(x) and (len(x) > 2 if self.spatial is None else self.spatial)

    def statistics_shape(self, x: Shape) -> tuple[int, ...]:
        if self.is_per_channel(x):
            return fixed(x)[:1]
        return (feature_count(x),) if is_ragged(x) or self.spatial is None else fixed(x)

    def output_shape(self, x: Shape) -> Shape:
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        shape = self.statistics_shape(x)
        return {
            "weight": Param(shape, 1.0),
            "bias": Param(shape, 0.0),
            "running_mean": Param(shape, 0.0, "tracked"),
            "running_var": Param(shape, 1.0, "tracked"),
            "running_count": Param((), 0.0, "tracked", double=True),
        }

    def for_members(self, count: int) -> Layer:
        return self

    def to_onnx(
        self,
        graph: OnnxBuilder,
        x: str,
        weight: Array,
        bias: Array,
        running_mean: Array,
        running_var: Array,
        **_: Array,
    ) -> str:
        """Export the batch norm as operators. This is needed only if it was not folded into the layer before."""
        pixels = [1] * (len(graph.shape) - 1) if self.is_per_channel(graph.shape) else []
        mean, gain, bias = (
            each.reshape(*each.shape, *pixels)
            for each in (running_mean, weight / (running_var + self.epsilon) ** 0.5, bias)
        )
        return graph.node("Add", graph.node("Mul", graph.node("Sub", x, mean), gain), bias)
