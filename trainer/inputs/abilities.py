"""What only some input kinds can do. An encoder has an ability by inheriting from it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.rows import Rows, TrainingField
from trainer.inputs.base import InputEncoder, Layers

if TYPE_CHECKING:
    from torch import Tensor

AFTER_PRETRAINED: Layers = ["batch_norm", {"type": "dropout", "rate": 0.5}]
"""Not `standardize`: encoders have features that hardly vary, whose rounding errors it would blow up."""


class HasVocabulary(InputEncoder):
    """Its codes stand for the entries of a vocabulary, which several fields can share."""

    @classmethod
    @abstractmethod
    def fit_with_one_vocabulary(cls, fields: Sequence[TrainingField], data: DataConfig) -> list[Self]:
        """An encoder for each field, such that a code means the same in all of them."""

    @abstractmethod
    def code_labels(self) -> list[str]:
        """What the codes from 1 on stand for."""


class HasDefaultModel(InputEncoder):
    """`network=pretrained` has a published model for it."""

    @abstractmethod
    def pretrained_layers(self, read_rows: Callable[[], Rows] | None = None) -> Layers | None:
        """Its branch of the network, with a model that suits the training rows. `None` if no model does."""

    def pretrained_settings(self, data: DataConfig) -> dict[str, Any]:
        """The changes to the `data` section that go with that model."""
        return {}


class Warp(Protocol):
    """One movement for each sample of a batch, which an input and the targets that lie over it share."""

    def move_input(self, values: "Tensor") -> "Tensor": ...

    def move_overlay(self, classes: "Tensor", ignore_index: int) -> "Tensor":
        """Each place takes the nearest class, or `ignore_index` if it comes from outside the sample."""


GeometricAugmentation = Callable[["Tensor"], Warp]


class CanBeWarped(InputEncoder):
    """Augmentation can move its content, together with the targets that lie over it."""

    @abstractmethod
    def geometric_augmentation(self, config: AugmentConfig) -> GeometricAugmentation | None:
        """A function that draws a movement for a training batch. The movement comes before `augmentation`."""


class ScreensUploads(InputEncoder):
    """Some files that its decoder would open are unsafe to take from a server's clients."""

    @abstractmethod
    def screen_upload(self, content: bytes) -> None:
        """Raise `ValueError` or `OSError` for a file of an unsafe format, and `OverflowError` for one too large."""
