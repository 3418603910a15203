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
    unknown: int | None = None
    """The piece that stands for whatever the vocabulary lacks."""
    keeps_end: bool = False
    """Whether a text beyond the limit loses its start, and not its end."""
    prompt: str = ""
    """What the model's makers put before every text."""
    prompt_length: int = 0
    """The pieces of the prompt and the opening marks, which some models leave out when they pool."""

    @property
    def room(self) -> int:
        """The most pieces of a text itself."""
        return self.limit - len(self.opening) - len(self.closing)

    def mark(self, pieces: list[int]) -> list[int]:
        """Cut a text's pieces to the limit, and put the marks around them."""
        kept = pieces[-self.room :] if self.keeps_end else pieces[: self.room]
        return [*self.opening, *kept, *self.closing]


class SentenceModule(Options):
    """One of the sentence-transformers modules that follow the transformer."""

    kind: Literal["Pooling", "Dense", "LayerNorm", "Normalize", "Dropout"]
    options: dict[str, Any] = {}
    folder: str = ""
    """Where its weights are published, within the model's folder."""


class ColourMap(Options):
    """What an image processor does to a pixel of bytes: channel `i` is `pixel[order[i]] * scale[i] + offset[i]`."""

    order: list[int]
    scale: list[float]
    offset: list[float]


class ModelCard(Options):
    source: ModelSource
    commit: str | None
    """What the revision stood for, so that the weights are those of this config."""
    medium: Medium
    config: dict[str, Any]
    preprocessor: dict[str, Any] = {}
    """For images and sound: the settings of the model's image processor or feature extractor."""
    tokenizer: PieceTokenizer | None = None
    sentence_modules: list[SentenceModule] = []
    colours: ColourMap | None = None
    uses_pooler: bool = True
    """Whether `pooled` is the output of the model's own pooler, if it has one."""
    uses_reported_grid: bool = True
    """Whether an image's patches are laid out as the model reports, if it does."""
    masks_padding: bool = True
    """Whether the zeros after a sound are kept out of the result."""
