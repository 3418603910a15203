"""The network: layer kinds, the graph, rewrite passes, engines and modes.

Importing this package does not import torch; calling `build` does.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from layers.base import Layer, Normal, Param, Uniform
from layers.declarations import parse_layers
from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.rnn.attributes import RnnAttributes
from layers.preference import preference
from layers.shapes import Shape
from layers.wiring import wire

if TYPE_CHECKING:
    import torch

    from layers.runtime.network import Network

__all__ = [
    "InputError",
    "Layer",
    "Mode",
    "Normal",
    "Param",
    "RnnAttributes",
    "Shape",
    "Uniform",
    "build",
    "scoped_mode",
]


def build(
    layers: Sequence[object],
    inputs: Mapping[str, Shape] | None = None,
    engine: str | Sequence[str] = "auto",
    dtype: "torch.dtype | None" = None,
    device: "torch.device | str" = "cpu",
) -> "Network":
    """Make a network from layers written as in a run file.

    `inputs` gives each input's shape without the batch axis, with `None` for an axis of varying length. `engine` is
    either a name, which gets fallbacks that end in `torch`, or the exact list of engines to try.
    """
    from layers.runtime.network import Network

    fields = {name: Input.parse({"shape": list(shape)}) for name, shape in (inputs or {}).items()}
    return Network(wire(parse_layers(layers), fields, prefer=preference(engine)), dtype, device)
