"""What only some kinds of target can do. An encoder has an ability by inheriting from it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from trainer.config.data import DataConfig
from trainer.data.rows import Array, Rows, Split, TrainingField
from trainer.inputs.base import InputEncoder
from trainer.tasks.base import TargetEncoder

if TYPE_CHECKING:
    from trainer.inference.model import Model


class Overlay(NamedTuple):
    """Says that a target holds a class index for each pixel of an image, as `(samples, height, width)`."""

    input: str
    """The image, which has the same height and width."""
    ignore_index: int
    """Marks a pixel that the loss leaves out. It must fit the target's integer type."""


class PredictionFile(NamedTuple):
    name: str
    """A file name that suits it. Other samples may suggest the same."""
    content: bytes


class GenerationOptions(NamedTuple):
    length: int
    temperature: float
    top_k: int | None
    seed: int | None


class PredictsFiles(TargetEncoder):
    """Each prediction is a file, which takes the place of the evaluator's `columns`."""

    @abstractmethod
    def prediction_files(self, values: Array, rows: Rows) -> list[PredictionFile]:
        """A file for each of the rows, from all that is predicted for it."""


class PredictsLists(TargetEncoder):
    """Each prediction is a list whose items are not parted by spaces."""

    @property
    @abstractmethod
    def list_separator(self) -> str:
        """What joins the items, in a file that has no lists."""


class LiesOverImage(TargetEncoder):
    """The target has a value for each pixel of an input, so that augmentation moves the two together."""

    @classmethod
    @abstractmethod
    def input_settings(cls, field: TrainingField, data: DataConfig) -> DataConfig:
        """The settings with which to fit the inputs, such as a size that suits the target."""

    @abstractmethod
    def overlay(self) -> Overlay: ...


class FollowsFromInputs(TargetEncoder):
    """The target is computed from the inputs. It has no field, and is known when predicting too."""

    @classmethod
    @abstractmethod
    def implied(cls, data: DataConfig, inputs: Sequence[InputEncoder]) -> list[Self]:
        """The targets of this kind that the settings ask for."""


class ChoosesObjective(TargetEncoder):
    """The training rows can make the task's headline metric a poor guide."""

    @abstractmethod
    def leading_metric(self, training: Split) -> str | None:
        """The metric by which a sweep should rank instead, if any."""


class Generates(TargetEncoder):
    """A model of this target can continue a text."""

    @abstractmethod
    def generate(self, model: "Model", prompt: str, options: GenerationOptions) -> str:
        """Give the prompt, and the text that the model draws after it."""
