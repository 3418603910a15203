"""What is known of a published model besides its weights. Checkpoints keep it, so they need no hub."""

from typing import Any, Literal

from layers.options import Options

Medium = Literal["text", "images", "sound"]


class ModelSource(Options):
    model: str
    """A name on the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A branch, a tag or a commit."""


class PieceTokenizer(Options):
    definition: str
    """As the `tokenizers` library writes it."""
    size: int
    limit: int
    """The most pieces that the model takes, with its marks."""
    opening: list[int]
    closing: list[int]
    """The marks that stand before and after a text, such as [CLS] and [SEP]."""
    padding: int

    @property
    def room(self) -> int:
        """The most pieces of a text itself."""
        return self.limit - len(self.opening) - len(self.closing)


class ModelCard(Options):
    source: ModelSource
    commit: str | None
    """What the revision stood for, so that the weights are those of this config."""
    medium: Medium
    config: dict[str, Any]
    preprocessor: dict[str, Any] = {}
    """For images and sound: the settings of the model's image processor or feature extractor."""
    tokenizer: PieceTokenizer | None = None
    pools_first: bool = False
    """Whether its makers sum a text up by the first piece, and not by the mean of all."""
