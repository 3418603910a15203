import torch
from torch import Tensor

from layers.kinds.quantize.spec import TOP_CODE, TRACKING_RATE, FakeQuantize
from layers.runtime.engines import Call, engine
from layers.runtime.precompute import Accumulator


def _extremes(x: Tensor) -> dict[str, Tensor]:
    """The minimum and maximum of `x`, widened to include 0, since padding and ReLU need 0 to be exact."""
    low, high = x.detach().nan_to_num(0, 0, 0).aminmax()
    return {"min": low.clamp(max=0), "max": high.clamp(min=0)}


@engine(FakeQuantize, "reference", "torch")
def fake_quantize(call: Call[FakeQuantize], x: Tensor, **bounds: Tensor) -> Tensor:
    if call.updating and bounds and x.numel():
        extremes = _extremes(x)
        for name, bound in bounds.items():
            bound.lerp_(extremes[name].to(bound), TRACKING_RATE)
    # Tracing cannot read a tensor, so it takes the grid of the last call.
    if not torch.compiler.is_exporting():
        call.constants["grid"] = call.layer.grid(**{name: float(bound) for name, bound in bounds.items()})
    grid: tuple[float, int] = call.constants["grid"]
    scale, zero = grid
    levels = (x / scale).clamp(-zero, TOP_CODE - zero)
    rounded = levels.sign() * (levels.abs() + 0.5).floor()
    if call.layer.emit == "codes":
        return rounded + zero
    return (rounded.detach() + (levels - levels.detach())) * scale


class Range(Accumulator[FakeQuantize], of=FakeQuantize):
    def __init__(self, call: Call[FakeQuantize]) -> None:
        super().__init__(call)
        self.seen = torch.zeros(1, device=call.device)

    def add(self, values: Tensor) -> None:
        self.seen = torch.stack(list(_extremes(torch.cat([self.seen, values.flatten()])).values()))

    def finish(self) -> dict[str, Tensor]:
        return {name: bound for name, bound in _extremes(self.seen).items() if name in self.call.node.params}
