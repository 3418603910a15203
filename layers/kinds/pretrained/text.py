"""Published encoders of texts and of lists of words."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from layers.errors import InputError
from layers.kinds.pretrained.card import SentenceModule
from layers.kinds.pretrained.encoders import Comparison, EncoderModule, average_real_steps
from layers.kinds.pretrained.files import WEIGHTS_FILE, make_no_safetensors_error
from layers.kinds.pretrained.library import use_transformers
from layers.kinds.pretrained.sentences import find_module_class, read_sentence_settings
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.kinds.pretrained.tokenizer import PROBE_TEXTS, load_tokenizer
from layers.shapes import Shape


class TextModule(EncoderModule):
    """Runs a pretrained text encoder on token ids `(batch, tokens)`, with a mask of those that are not padding."""

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__(layer, model)
        assert layer.card.tokenizer is not None
        self.tokenizer = layer.card.tokenizer
        listed = self.card.sentence_modules if self.output == "pooled" else []
        with use_transformers(layer.model):
            self.sentence_modules = nn.Sequential(*map(_build_sentence_module, listed))
        counts_prompt = all(each.options.get("include_prompt", True) for each in listed)
        self.uncounted = 0 if counts_prompt else self.tokenizer.prompt_length
        """How many pieces at the start of a text are left out when pooling."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.read(*inputs)

    def read(self, codes: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
        """Run the model on as many positions as the longest text has, however wide the padding is.

        `segments` tells the two texts of a pair apart.
        """
        width = as_size(mask.long().sum(1).max(), 2, self.tokenizer.limit)
        positions, own = (torch.arange(size, device=codes.device) for size in (width, codes.shape[1]))
        columns = positions.clamp(max=codes.shape[1] - 1)
        is_real = mask.index_select(1, columns) & (positions == columns)
        outputs = self.model(
            input_ids=torch.where(is_real, codes.index_select(1, columns), self.tokenizer.padding),
            attention_mask=_to_attention_mask(is_real),
            **({} if segments is None else {"token_type_ids": segments.index_select(1, columns)}),
        )
        if self.output == "pooled":
            return self._pool(outputs, is_real)
        hidden: Tensor = outputs.last_hidden_state
        return hidden.index_select(1, own.clamp(max=width - 1))

    def _pool(self, outputs: Any, mask: Tensor) -> Tensor:
        if self.sentence_modules:
            # The library leaves a prompt out with a branch on the mask's values, which cannot be exported.
            is_counted = torch.arange(mask.shape[1], device=mask.device) >= self.uncounted
            return self._embed_sentences(outputs, attention_mask=_to_attention_mask(mask) * is_counted)
        summary = self.read_pooler(outputs)
        return average_real_steps(outputs.last_hidden_state, mask) if summary is None else summary

    def _embed_sentences(self, outputs: Any, **features: Any) -> Tensor:
        features["token_embeddings"] = outputs.last_hidden_state
        embeddings: Tensor = self.sentence_modules(features)["sentence_embedding"]
        return embeddings

    def load_own_weights(self, folder: Path) -> None:
        for module, listed in zip(self.sentence_modules, self.card.sentence_modules, strict=False):
            if module.state_dict():
                if not (path := folder / listed.folder / WEIGHTS_FILE).is_file():
                    raise make_no_safetensors_error(f"{self.card.source.model}/{listed.folder}")
                module.load_state_dict(load_file(path))

    def compare(self, folder: Path, x: Shape) -> list[Comparison]:
        lower_case = read_sentence_settings(self.card.source.model, folder).lower_case
        split = load_tokenizer(folder, lower_case=lower_case)
        texts = [
            split(
                self.tokenizer.prompt + text,
                truncation=True,
                max_length=self.tokenizer.limit,
                return_tensors="pt",
            )
            for text in PROBE_TEXTS
        ]
        codes = nn.utils.rnn.pad_sequence([each["input_ids"][0] for each in texts], True, -1)
        return list(map(self._pair_with_library, self.read(codes, codes >= 0), texts))

    def _pair_with_library(self, ours: Tensor, fed: Any) -> Comparison:
        """Put our output for one sample beside the library's for what its own tokenizer gives, `fed`."""
        outputs, mask = self.model(**fed), torch.ones_like(fed["input_ids"], dtype=torch.bool)
        if self.sentence_modules:
            (theirs,) = self._embed_sentences(outputs, attention_mask=mask, prompt_length=self.uncounted)
        elif self.output == "pooled":
            (theirs,) = self._pool(outputs, mask)
        else:
            (theirs,) = outputs.last_hidden_state
        return ours[: len(theirs)], theirs


class WordsModule(TextModule):
    """Runs a text encoder on lists of words. Each word gets the output at its first token.

    The input is `(batch, words, tokens)` of token ids plus 1, with 0 for padding. A list that is too long for the model
    is read in overlapping windows, and each word takes its value from the window in whose middle it lies. The pooled
    output of such a list is the mean over its windows.
    """

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__(layer, model)
        self.uncounted = 0
        self.margin = self.tokenizer.room // 4
        """The fewest pieces of context that a word has on each side when a long list is read in windows."""
        self.stride = self.tokenizer.room - 2 * self.margin

    def forward(self, *inputs: Tensor) -> Tensor:
        words, mask = inputs
        pieces = torch.where(mask[..., None], words, 0).long()
        is_piece = (pieces > 0).flatten(1).long()
        places, totals = is_piece.cumsum(1) - 1, is_piece.sum(1, keepdim=True)
        spare = is_piece.shape[1]  # what is no piece goes to this column, past every text
        stream = pieces.new_zeros(pieces.shape[0], spare + 1)
        stream = stream.scatter(1, torch.where(is_piece > 0, places, spare), pieces.flatten(1) - 1)

        last = ((totals - self.tokenizer.room).clamp(min=0) + self.stride - 1) // self.stride  # (batch, 1)
        windows = torch.arange(as_size(last.max() + 1, 1, 2**31), device=words.device)
        codes, is_real = self._cut_windows(stream, totals, windows * self.stride)
        if (
            torch.onnx.is_in_onnx_export()
        ):  # tracing asks whether there is one window in all; ONNX keeps no such check
            torch._check(codes.shape[0] * codes.shape[1] != 1)
        values = self.read(codes.flatten(0, 1), is_real.flatten(0, 1))
        firsts = windows.shape[0] * torch.arange(words.shape[0], device=words.device)[:, None]
        if self.output == "pooled":
            return average_real_steps(values[firsts + windows], windows <= last)

        starts = places.reshape(pieces.shape)[..., 0].clamp(min=0)  # (batch, words)
        window = torch.minimum((starts - self.margin).clamp(min=0) // self.stride, last)
        column = starts - window * self.stride + len(self.tokenizer.opening)
        return torch.where(pieces[..., :1] > 0, values[firsts + window, column], 0)

    def _cut_windows(self, stream: Tensor, totals: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Cut the tokens into windows, each with the model's special tokens.

        Return the token ids and a mask, both `(batch, windows, width)`.
        """
        opening, closing = self.tokenizer.opening, self.tokenizer.closing
        width = as_size(totals.max() + len(opening) + len(closing), 2, self.tokenizer.limit)
        positions = torch.arange(width, device=stream.device)
        codes = stream[:, (starts[:, None] + positions - len(opening)).clamp(0, stream.shape[1] - 1)]
        ends = (totals - starts).clamp(0, self.tokenizer.room)[..., None] + len(opening)
        for offset, mark in enumerate(opening):
            codes = torch.where(positions == offset, mark, codes)
        for offset, mark in enumerate(closing):
            codes = torch.where(positions == ends + offset, mark, codes)
        return codes, positions < ends + len(closing)


def as_size(count: Tensor, least: int, most: int) -> Any:
    """Turn a tensor into the size of an axis, with the bounds that tracing needs to know."""
    size: Any = count.clamp(least, most).item()
    torch._check(size >= least)
    torch._check(size <= most)
    return size


def _to_attention_mask(is_real: Tensor) -> Tensor:
    """Turn flags of the real tokens into an attention mask. Position 0 is always on, since a text may be empty."""
    return (is_real | (torch.arange(is_real.shape[1], device=is_real.device) == 0)).long()


def _build_sentence_module(listed: SentenceModule) -> nn.Module:
    options = dict(listed.options)
    if path := options.get("activation_function"):
        activation = getattr(nn, path.rpartition(".")[2], None) if path.startswith("torch.nn.") else None
        if not (isinstance(activation, type) and issubclass(activation, nn.Module)):
            problem = f"the activation `{path}` is not one of torch's, and a model's own code is never run"
            raise InputError(problem, fix="use another model")
        options["activation_function"] = activation()
    module: nn.Module = find_module_class(listed.kind)(**options)
    return module
