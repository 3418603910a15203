"""What only some kinds of target can do. A target encoder has an ability by inheriting from its class."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Rows, Split, TrainingField
from trainer.inputs.base import InputEncoder
from trainer.tasks.base import TargetEncoder

if TYPE_CHECKING:
    from trainer.inference.model import Model


class Overlay(NamedTuple):
    """Ties a per-pixel target to its input image. The target is `(samples, height, width)` of class indices."""

    input: str
    """The name of the input image, which has the same height and width as the target."""
    ignore_index: int
    """The code of a pixel that the loss leaves out. The code must fit the target's integer type."""


class PredictionFile(NamedTuple):
    """One sample's prediction as a file, such as a mask in PNG."""

    name: str
    """The name proposed for the file. Two samples may propose the same name."""
    content: bytes


class GenerationOptions(NamedTuple):
    """The settings with which a model continues a text."""

    length: int
    temperature: float
    top_k: int | None
    seed: int | None


class PredictsFiles(TargetEncoder):
    """A target whose predictions are written as one file for each sample, instead of as columns of a table."""

    @abstractmethod
    def prediction_files(self, values: Array, rows: Rows) -> list[PredictionFile]:
        """Make a file for each of the rows, from the values that the task predicts for that row."""


class PredictsLists(TargetEncoder):
    """A target whose predictions are lists, and which chooses the separator of their items itself."""

    @property
    @abstractmethod
    def list_separator(self) -> str:
        """The text that joins the items of a predicted list, in a format that has no lists, such as CSV."""


class LiesOverImage(TargetEncoder):
    """A target with a value for each pixel of an input image. Augmentation must transform the two together."""

    @classmethod
    @abstractmethod
    def input_settings(cls, field: TrainingField, data: DataConfig) -> DataConfig:
        """Give the `data` settings with which to fit the inputs, such as an image size that suits the target."""

    @abstractmethod
    def overlay(self) -> Overlay:
        """Say which input image the target lies over, and which code marks a pixel to leave out."""


class FollowsFromInputs(TargetEncoder):
    """A target that is computed from the inputs. It has no field in the data, and is known when predicting too."""

    @classmethod
    @abstractmethod
    def implied(cls, data: DataConfig, inputs: Sequence[InputEncoder]) -> list[Self]:
        """Make an encoder for each target of this kind that the `data` settings ask for."""


class ChoosesObjective(TargetEncoder):
    """A target that can ask a sweep to rank trials by a metric other than the task's headline metric.

    For example, accuracy is a poor guide when the training rows have a rare class.
    """

    @abstractmethod
    def leading_metric(self, training: Split) -> str | None:
        """Name the metric by which a sweep should rank its trials, or give `None` if the headline metric will do."""


class HasPretrainedNetwork(TargetEncoder):
    """A target whose own `default_network` knows a published model for `network=pretrained`, whatever the inputs."""

    @abstractmethod
    def suggest_pretrained(self, training: Split) -> str | None:
        """Write a note that points to that model if it is likely to do better on these samples, or give `None`."""


class Generates(TargetEncoder):
    """A target whose trained model can continue a text."""

    @abstractmethod
    def generate(self, model: "Model", prompt: str, options: GenerationOptions) -> str:
        """Return the prompt, followed by a continuation that is sampled from the model."""


class ChoosesInputKinds(TargetEncoder):
    """A target that needs some inputs encoded in a way of its own, such as sounds that keep their lengths."""

    @classmethod
    @abstractmethod
    def choose_input_kind(cls, usual: type[InputEncoder]) -> type[InputEncoder]:
        """Give the kind that encodes a field which would otherwise get the `usual` one."""


class FeedsNetwork(TargetEncoder):
    """A target that the network may also read, as a decoder reads the true start of what it is to write."""

    @abstractmethod
    def make_inputs(self, target: Field | None, samples: int) -> dict[str, Field]:
        """Make further inputs of the network, by name, from the encoded `target`. That is `None` when predicting."""


class TagsText(TargetEncoder):
    """A target with a tag for each word, which finds the words in raw text itself, and says more than bare tags."""

    @property
    @abstractmethod
    def text_input(self) -> str | None:
        """The input whose texts `split_texts` splits, or `None` if splitting at spaces will do."""

    @abstractmethod
    def split_texts(self, rows: Rows) -> Rows:
        """Turn the `text_input` of rows to be predicted into lists of words. It may hold such lists already."""

    @abstractmethod
    def complete_predictions(
        self, table: pl.DataFrame, values: Array, answers: Array, rows: Rows
    ) -> pl.DataFrame:
        """Revise and add to the target's columns in the `table` of these rows. `values` and `answers` are by word."""


class ChoosesMonitor(TargetEncoder):
    """A target whose default network, if it learns nothing else, is better judged by another score than its loss."""

    @abstractmethod
    def choose_monitor(self, validation: Split) -> str | None:
        """Name the metric that picks the best epoch on these rows, or give `None` for the loss."""
