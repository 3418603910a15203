"""Encoding a field in the way that the pretrained layer reading it needs. Only a wired network shows which that is."""

from collections.abc import Sequence
from dataclasses import replace

from layers.base import Layer
from layers.declarations import nested_layers
from layers.errors import InputError
from layers.graph import Node
from layers.kinds.pretrained.spec import NamesModel, Pretrained
from layers.wiring import placeable_nodes
from trainer.config.data import DataConfig, PreparedFor
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset
from trainer.job import LAYERS
from trainer.job.loading import Loader


def find_first_readers(layers: Sequence[Layer], encoding: Encoding) -> dict[str, Node]:
    """For each field that a pretrained layer reads, the first such layer."""
    if not any(isinstance(layer, NamesModel) for layer in nested_layers(layers)):
        return {}
    nodes = placeable_nodes(layers, encoding.input_signatures(), encoding.target_signatures())
    return {
        field: node
        for node in reversed(nodes)
        if isinstance(node.layer, NamesModel)
        for field in (node.sources if isinstance(node.layer, Pretrained) else node.sources[:1])
    }


def load_prepared(data: DataConfig, readers: dict[str, Node], load: Loader) -> tuple[DataConfig, Dataset]:
    """Reload the data, encoding each field for the pretrained layer that reads it. `readers` maps fields to layers.

    An error about a pretrained model is reported at that layer's `model` setting.
    """
    wanted = {
        name: PreparedFor(
            source=node.layer.source, whole=isinstance(node.layer, Pretrained) and node.layer.output == "map"
        )
        for name, node in readers.items()
        if isinstance(node.layer, NamesModel)
    }
    data = data.clone(prepared_for=wanted)
    try:
        return data, load(data, None)
    except InputError as error:
        raise InputError.of(
            replace(each, key=(*LAYERS, *readers[str(each.key[2])].key, "model"))
            if each.key[:2] == ("data", "prepared_for")
            else each
            for each in error.mistakes
        ) from None


def require_prepared(readers: dict[str, Node], encoding: Encoding) -> None:
    """Reject a pretrained layer if the `train.init_from` checkpoint encodes its input field for ordinary layers."""
    for encoder in encoding.inputs:
        if encoder.name in readers and encoder.card is None:
            problem = f"the checkpoint does not encode `{encoder.name}` for a pretrained layer"
            raise InputError(problem, fix="train without `train.init_from`", key=("train", "init_from"))
