"""The base class of input kinds, which recognise their fields, encode them, and export that encoding."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from layers.discovery import Registry
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.config.groups import load_packaged
from trainer.data.column_types import ColumnType
from trainer.data.encoder import Encoder
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.inputs.measures import Measure, measure_numbers, select_features
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor

INPUT_KINDS: "Registry[InputEncoder]" = Registry(
    "input kind", "trainer/inputs/*/encoder.py", "trainer/tasks/*/*/encoder.py"
)

Layers = list[Any]
"""A list of layers, written as in a run file."""
Augmentation = Callable[["Tensor"], "Tensor"]


class InputEncoder(Encoder):
    """Makes one input of the network from some fields. Passing `kind=` to a subclass registers it."""

    joint_place: ClassVar[int | None] = None
    """If set, all fields of this kind are joined into one input that is named after the kind, such as `numbers`.

    Joined inputs come before the other inputs, in ascending order of this value.
    """
    default_steps: ClassVar[int] = 2000
    """About how many optimizer steps this kind's default layers need in order to learn."""
    is_cheap: ClassVar[bool] = False
    """Whether this kind's default layers are only a few dense ones, so that training can use larger batches."""

    card: ModelCard | None = None
    """The published model that the field is prepared for, if a `pretrained` layer reads the field."""

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind
            INPUT_KINDS.add(kind, cls)

    @classmethod
    @abstractmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        """Learn an encoder from the training rows. `fields` holds one field, unless the kind has a `joint_place`."""

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> "InputEncoder | None":
        """Return an encoder that prepares the field for the pretrained model of `card`.

        Returns `None` if that model takes another kind of data, such as text when the field holds images.
        """
        return None

    @abstractmethod
    def signature(self) -> Input:
        """Return the `input` layer that takes the encoded values, with the shape of one sample."""

    @property
    def is_table_part(self) -> bool:
        """Whether this input is a part of a table, and so is read by the layer `features`."""
        return isinstance(self.signature(), TableInput)

    @abstractmethod
    def encode(self, rows: Rows, tally: Tally) -> Field:
        """Turn the rows into this input's values, a sample for each row. Count what is missing or cut in `tally`."""

    @abstractmethod
    def treatments(self) -> dict[str, str]:
        """Say in a few words, for each field that the encoder reads, what the field is taken for."""

    def column_types(self) -> Mapping[str, ColumnType]:
        """Return the column type by which to read each field from a table, for a model trained on arrays."""
        return {}

    def places(self) -> dict[str, slice]:
        """Return the slice of the input's last axis that each of the encoder's fields takes."""
        return {self.name: slice(None)}

    def default_layers(self) -> Layers:
        """Return this input's branch of the default network, which ends in a vector for each sample.

        For a sequence, the last layer is the one that pools the steps.
        """
        return load_packaged_body("mlp")

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        """Return the settings of `data.augment` for the default network. They must never change a label."""
        return {}

    def augmentation(self, config: AugmentConfig) -> Augmentation | None:
        """Return a function that changes a training batch of this input at random, by torch's generator, or `None`."""
        return None

    def ports(self) -> list[Port]:
        """Describe the inputs that an exported model has for this encoder. By default one takes the encoded values."""
        shape = tuple(self.signature().shape or ())
        meaning = f"as encoded for training ({self.treatments()[self.name]})"
        return [Port(self.name, "float32", shape, meaning, lambda rows: self.encode(rows, Tally()))]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        """Write the ONNX operators from the ports to the network's input, and return the name of the result."""
        return onnx.graph.cast(ports[0].name, "int64" if self.signature().levels else "float32")

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        """Encode an exported model's inputs in torch. `values` has a tensor for each of this encoder's `ports`.

        The caller joins the results on the last axis to make the network's input. A port with one value per sample
        arrives as a column, and a port of strings arrives as integer codes.
        """
        return list(values)

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        """For each port that takes strings, map the strings to the codes that a .pt2 program takes in their place."""
        return []

    @abstractmethod
    def probe(self, probes: Probes) -> Probe:
        """Make up values of this encoder's fields, on which an exported model is compared with the original."""

    def files(self, rows: Rows) -> pl.Series | None:
        """Return the path of each sample's file, or `None` if samples are no files.

        The report names mistakes by them.
        """
        return None

    def measure(self, field: Field) -> Iterator[Measure]:
        """Say what each encoded sample is like, for `drift`: by default its length, and its values' mean and spread."""
        for column, place in self.places().items():
            if isinstance(field, Ragged):
                yield Measure(column, pl.Series(field.lengths), "length")
            if self.signature().levels is None:
                yield from measure_numbers(column, select_features(field, place))

    def find_usual(self, values: Array) -> Array:
        """Reduce encoded training samples, or their steps, to the few numbers that `blank` needs.

        By default these are the means along the last axis.
        """
        if self.signature().levels is not None:
            return np.zeros(1)
        features = values.reshape(-1, values.shape[-1])
        usual: Array = np.nansum(features, 0, np.float64) / (~np.isnan(features)).sum(0).clip(min=1)
        return usual

    def blank(self, field: Field, usual: Array) -> Array:
        """Give the values that stand for "not there" in an explanation. They must broadcast to those of `field`."""
        return usual.astype(values_of(field).dtype)

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        """Write the `wanted` fields of one encoded sample as text, for the report."""
        return {}

    def preview_steps(self, sample: Array) -> list[str]:
        """Write a caption for each step of one encoded sample, for the report."""
        return [f"step {step + 1}" for step in range(len(sample))]

    def preview_picture(self, sample: Array) -> bytes | None:
        """Draw one encoded sample as a PNG file for the report, or return `None` if this kind has no picture."""
        return None


class ScaledEncoder(InputEncoder):
    """An input of numbers in the user's units, which the network scales. NaN is a missing value."""

    scaling: Literal["robust", "standard"]

    @property
    def standardize(self) -> Literal["robust", True]:
        """The value of the `input` layer's option `standardize` that gives this encoder's `scaling`."""
        return "robust" if self.scaling == "robust" else True


def load_packaged_body(network: str) -> Layers:
    """Load the layers of a packaged network, such as `mlp`, without its head."""
    layers: Layers = load_packaged("network", network)["layers"]
    return layers[:-1]
