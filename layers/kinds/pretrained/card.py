"""What is known of a published model besides its weights. Checkpoints keep it, so they need no hub."""

from typing import Any, Literal

from layers.options import Options

Medium = Literal["text", "images", "sound", "series"]


class ModelSource(Options):
    """Where a published model comes from."""

    model: str
    """The model's name on the Hugging Face hub, or its folder."""
    revision: str | None = None
    """A branch, a tag or a commit of the model on the hub."""


class PieceTokenizer(Options):
    """A published model's tokenizer, which splits a text into subword tokens, also called pieces."""

    definition: str
    """The tokenizer as JSON, as the `tokenizers` library writes it."""
    size: int
    limit: int
    """The most tokens that the model takes in one text, including special tokens such as [CLS] and [SEP]."""
    opening: list[int]
    closing: list[int]
    """The ids of the special tokens after a text, such as [SEP]. `opening` has those before it, such as [CLS]."""
    padding: int
    unknown: int | None = None
    """The id of the unknown token, which replaces text that the vocabulary lacks."""
    keeps_end: bool = False
    """Whether a text that is too long for the model loses its start, and not its end."""
    prompt: str = ""
    """The words that the model's makers put before every text."""
    prompt_length: int = 0
    """The number of opening special tokens and prompt tokens, which some models leave out when they pool."""

    @property
    def room(self) -> int:
        """The most tokens of a text that fit between the model's opening and closing special tokens."""
        return self.limit - len(self.opening) - len(self.closing)

    def mark(self, pieces: list[int]) -> list[int]:
        """Truncate a text's tokens to the model's limit, and add the opening and closing special tokens."""
        kept = pieces[-self.room :] if self.keeps_end else pieces[: self.room]
        return [*self.opening, *kept, *self.closing]


class SentenceModule(Options):
    """One of the sentence-transformers modules that follow the transformer."""

    kind: Literal["Pooling", "Dense", "LayerNorm", "Normalize", "Dropout"]
    options: dict[str, Any] = {}
    folder: str = ""
    """The subfolder of the model in which this module's weights are published."""


class ColourMap(Options):
    """How an image processor maps a byte pixel: output channel `i` is `pixel[order[i]] * scale[i] + offset[i]`."""

    order: list[int]
    scale: list[float]
    offset: list[float]


class ModelCard(Options):
    """All that it takes to rebuild a published model and prepare its input, apart from the weights."""

    source: ModelSource
    commit: str | None
    """The hub's commit that the config was read from, so that the weights come from the same. `None` for a folder."""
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
    """Whether an image's feature map has the height and width that the model reports, if it reports any."""
    masks_padding: bool = True
    """Whether the zeros that pad a sound are kept out of the model's output."""
