"""What only some input kinds can do. An encoder gets an ability by inheriting from the ability's class."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.rows import Array, Rows, TrainingField
from trainer.inputs.base import InputEncoder, Layers

if TYPE_CHECKING:
    from torch import Tensor

    from layers.runtime.batch import Steps

AFTER_PRETRAINED: Layers = ["batch_norm", {"type": "dropout", "rate": 0.5}]
"""The layers that follow a pretrained encoder in a default network.

They use batch norm and not `standardize`, which would amplify the rounding errors of nearly constant features.
"""


class HasVocabulary(InputEncoder):
    """An input whose codes stand for the entries of a vocabulary, which several fields can share."""

    @classmethod
    @abstractmethod
    def fit_with_one_vocabulary(cls, fields: Sequence[TrainingField], data: DataConfig) -> list[Self]:
        """Fit an encoder for each field, such that a code stands for the same entry in all of them."""

    @abstractmethod
    def code_labels(self) -> list[str]:
        """List the vocabulary's entries in the order of their codes, which start at 1."""


class HasDefaultModel(InputEncoder):
    """An input kind for which `network=pretrained` knows a published model."""

    @abstractmethod
    def pretrained_layers(self, read_rows: Callable[[], Rows] | None = None) -> Layers | None:
        """Return this input's layers, with a published model that suits the training rows, or `None` if none does."""

    def pretrained_settings(self, data: DataConfig) -> dict[str, Any]:
        """Return the changes to the `data` section that the default published model needs."""
        return {}


class CanBePaired(HasDefaultModel):
    """An input kind of which two are compared by one published model, under `network=pretrained`."""

    @abstractmethod
    def pair_layers(self, other: InputEncoder, read_rows: Callable[[], Rows]) -> Layers | None:
        """Return layers that read this input and `other`, and end in a vector. `None` if the two make no pair."""


class Warp(Protocol):
    """A random geometric transform for each sample of a batch, applied alike to an input and its per-pixel targets."""

    def move_input(self, values: "Tensor") -> "Tensor":
        """Apply the transform to a batch of the input."""

    def move_overlay(self, classes: "Tensor", ignore_index: int) -> "Tensor":
        """Apply the transform to a batch of per-pixel classes. Pixels that enter from outside get `ignore_index`."""


GeometricAugmentation = Callable[["Tensor"], Warp]


class CanBeWarped(InputEncoder):
    """An input whose content augmentation can move, together with any targets that lie over the input."""

    @abstractmethod
    def geometric_augmentation(self, config: AugmentConfig) -> GeometricAugmentation | None:
        """Return a function that draws a `Warp` for a training batch, or `None` if the settings ask for no movement.

        The warp is applied before the encoder's `augmentation`.
        """


SequenceAugmentation = Callable[["Tensor", "Steps"], tuple["Tensor", "Steps"]]


class ChangesLengths(InputEncoder):
    """A ragged input whose augmentation works across its steps, and may change their number."""

    @abstractmethod
    def sequence_augmentation(self, config: AugmentConfig) -> SequenceAugmentation | None:
        """Return a function from a packed training batch and its lengths to changed ones, or `None`."""


class ScreensUploads(InputEncoder):
    """An input whose decoder opens some files that are unsafe to take from a server's clients."""

    @abstractmethod
    def screen_upload(self, content: bytes) -> None:
        """Raise `ValueError` or `OSError` for a file of an unsafe format, and `OverflowError` for one too large."""


class HoldsCells(InputEncoder):
    """An input of a table's columns, whose measures are the cells themselves. `encode` takes such cells back."""


class HasWords(InputEncoder):
    """A sequence whose steps are words or their pieces, which an explanation can shade."""

    @abstractmethod
    def spell_steps(self, row: Rows, sample: Array) -> list[str]:
        """Write each step of one sample, which is given both as it was read and as it was encoded."""


class HasPatches(InputEncoder):
    """An input whose `preview_picture` can be cut into a grid of patches, which an explanation can colour."""

    @property
    @abstractmethod
    def patch_grid(self) -> tuple[int, int]:
        """The number of rows and of columns of patches."""

    @abstractmethod
    def keep_patches(self, sample: Array, blank: Array, is_kept: Array) -> Array:
        """Make a copy of a sample for each grid in `is_kept`, `(copies, rows, columns)`, with other patches blank."""
