"""`data.reconstruct`: the network's own numbers or image as its target, and the default autoencoder."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from layers.errors import InputError, listing
from layers.graph import Target
from trainer.config.data import DataConfig
from trainer.data.rows import Field, Rows
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder, Layers
from trainer.tasks.abilities import FollowsFromInputs
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.reconstruction.settings import ReconstructionSettings

NAME = "reconstruction"
LARGEST_CODE = 32


class ReconstructionEncoder(FollowsFromInputs, kind="reconstruction"):
    """Makes one of the network's inputs its target, for an autoencoder."""

    source: str
    shape: list[int]

    @classmethod
    def implied(cls, data: DataConfig, inputs: Sequence[InputEncoder]) -> list[Self]:
        if not ReconstructionSettings.of(data).reconstruct:
            return []
        signatures = {encoder.name: encoder.signature() for encoder in inputs}
        shapes = {
            name: signature.shape
            for name, signature in signatures.items()
            if signature.levels is None and None not in (signature.shape or [None])
        }
        key = ("data", "reconstruct")
        if NAME in (*data.target, *(name for encoder in inputs for name in encoder.treatments())):
            raise InputError(f"a field is called `{NAME}` already", fix="rename the field", key=key)
        if not shapes:
            fix = "give numbers, images or arrays of one size; categories and sequences are not reconstructed"
            raise InputError("there is no input to reconstruct", fix=fix, key=key)
        if len(shapes) > 1:
            fix = "keep one of them, and add the fields of the others to `data.ignore`"
            raise InputError(f"any of {listing(shapes)} could be reconstructed", fix=fix, key=key)
        ((source, shape),) = shapes.items()
        return [cls.parse({"name": NAME, "source": source, "shape": shape})]

    def signature(self) -> Target:
        return Target("reconstruction", shape=tuple(self.shape), source=self.source)

    def treatment(self) -> str:
        return f"the input `{self.source}`, standardised"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        return EncodedTarget(inputs[self.source])

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence[TargetEncoder], *, is_pretrained: bool
    ) -> Layers:
        """List the layers of an autoencoder, whose bottleneck layer `code` is far narrower than the input.

        A tanh and dropout follow the bottleneck, so that the network cannot reconstruct inputs unlike its training
        rows.
        """
        size = math.prod(self.shape)
        code, hidden = min(math.ceil(size / 6), LARGEST_CODE), min(max(4 * size, 32), 256)
        return [
            {"type": "flatten", "from": self.source},
            {"type": "dense", "name": "encoder", "units": hidden},
            "tanh",
            {"type": "dense", "name": "code", "units": code},
            "tanh",
            {"type": "dropout", "rate": 0.2},
            {"type": "dense", "name": "decoder", "units": hidden},
            "tanh",
            "head",
        ]
