"""What an input kind offers: recognising its fields, encoding them, and all that the other commands ask of it."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from layers.discovery import Registry
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.config.groups import load_packaged
from trainer.data.column_types import ColumnType
from trainer.data.encoder import Encoder
from trainer.data.rows import Array, Field, Rows, TrainingField
from trainer.data.tally import Tally
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    import polars as pl
    from torch import Tensor

INPUT_KINDS: "Registry[InputEncoder]" = Registry(
    "input kind", "trainer/inputs/*/encoder.py", "trainer/tasks/*/*/encoder.py"
)

Layers = list[Any]
"""As in a run file."""
Augmentation = Callable[["Tensor"], "Tensor"]


class InputEncoder(Encoder):
    """Makes one input of the network from some fields. Passing `kind=` to a subclass registers it."""

    joint_place: ClassVar[int | None] = None
    """Set if all its fields make one input, named after the kind. Such inputs come first, in this order."""
    default_steps: ClassVar[int] = 2000
    """About how many optimizer steps its default layers need."""
    is_cheap: ClassVar[bool] = False
    """Its default layers are a few dense ones, so that large batches pay."""

    card: ModelCard | None = None
    """The published model that it prepares its field for."""

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind
            INPUT_KINDS.add(kind, cls)

    @classmethod
    @abstractmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        """There is one field, unless the kind has a `joint_place`."""

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> "InputEncoder | None":
        """An encoder that gives its field as that model takes it, or `None` if the model reads another medium."""
        return None

    @abstractmethod
    def signature(self) -> Input: ...

    @property
    def is_table_part(self) -> bool:
        """Whether the layer `features` takes it in."""
        return isinstance(self.signature(), TableInput)

    @abstractmethod
    def encode(self, rows: Rows, tally: Tally) -> Field: ...

    @abstractmethod
    def treatments(self) -> dict[str, str]:
        """For each field that this reads, a few words on what it is taken for."""

    def column_types(self) -> Mapping[str, ColumnType]:
        """How to read its fields from a table, if training gave them in another form."""
        return {}

    def places(self) -> dict[str, slice]:
        """Where each of its fields lies on the last axis of the input."""
        return {self.name: slice(None)}

    def default_layers(self) -> Layers:
        """Its branch of the default network, which ends in a vector. For a sequence, the last layer pools it."""
        return packaged_body("mlp")

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        """Settings of `data.augment` for the default network. They must never change a label."""
        return {}

    def augmentation(self, config: AugmentConfig) -> Augmentation | None:
        """A random change to a training batch of this input, drawn from torch's generator."""
        return None

    def ports(self) -> list[Port]:
        """The inputs of an exported model. By default one, which takes the encoded values."""
        shape = tuple(self.signature().shape or ())
        meaning = f"as encoded for training ({self.treatments()[self.name]})"
        return [Port(self.name, "float32", shape, meaning, lambda rows: self.encode(rows, Tally()))]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        """Write the operators from the ports to the network's input, and give the name of the result."""
        return onnx.graph.cast(ports[0].name, "int64" if self.signature().levels else "float32")

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        """From the tensor at each port to the parts of the network's input, which are joined on the last axis.

        A port with one value for each sample comes as a column, and one that takes strings comes as codes.
        """
        return list(values)

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        """For each port that takes strings, the codes that a .pt2 program takes in their place."""
        return []

    @abstractmethod
    def probe(self, probes: Probes) -> Probe:
        """Made-up values of its fields, on which an export is checked."""

    def files(self, rows: Rows) -> "pl.Series | None":
        """The path of each sample, if each is a file. The report names those that the model gets wrong."""
        return None

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        """The `wanted` fields of one encoded sample as text, for the report."""
        return {}

    def preview_steps(self, sample: Array) -> list[str]:
        """A caption for each step of one encoded sample."""
        return [f"step {step + 1}" for step in range(len(sample))]

    def preview_picture(self, sample: Array) -> bytes | None:
        """One encoded sample as a PNG file, if it can be drawn."""
        return None


class ScaledEncoder(InputEncoder):
    """For inputs of numbers in the user's units, which the network scales. NaN is a missing value."""

    scaling: Literal["robust", "standard"]

    @property
    def standardize(self) -> Literal["robust", True]:
        """The value of the `input` layer's option `standardize` that gives this encoder's `scaling`."""
        return "robust" if self.scaling == "robust" else True


def packaged_body(network: str) -> Layers:
    """A packaged network without its head."""
    layers: Layers = load_packaged("network", network)["layers"]
    return layers[:-1]
