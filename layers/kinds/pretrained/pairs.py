"""A published text encoder that reads two texts as one."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from layers.kinds.pretrained.encoders import Comparison
from layers.kinds.pretrained.sentences import read_sentence_settings
from layers.kinds.pretrained.spec import PublishedEncoder
from layers.kinds.pretrained.text import TextModule, as_size
from layers.kinds.pretrained.tokenizer import PROBE_TEXTS, load_tokenizer
from layers.shapes import Shape


class PairModule(TextModule):
    """Joins two texts with the special tokens that the model's tokenizer gives a pair, as `[CLS] a [SEP] b [SEP]`.

    Each text comes as it would alone: token ids with their own special tokens, and a mask. If the pair is too long for
    the model, the longer text loses its end first.
    """

    def __init__(self, layer: PublishedEncoder, model: Any) -> None:
        super().__init__(layer, model)
        marked = Tokenizer.from_str(self.tokenizer.definition).encode("a", "a")
        first, second = (
            [at for at, text in enumerate(marked.sequence_ids) if text == each] for each in (0, 1)
        )
        self.marks = (
            marked.ids[: first[0]],
            marked.ids[first[-1] + 1 : second[0]],
            marked.ids[second[-1] + 1 :],
        )
        """The special tokens before, between and after the texts."""
        has_segments = self.card.config.get("type_vocab_size", 0) > 1
        self.second_segment = marked.type_ids[second[0]] if has_segments else 0

    def forward(self, *inputs: Tensor) -> Tensor:
        first, first_mask, second, second_mask = inputs
        before, between, after = self.marks
        skipped, special = len(self.tokenizer.opening), len(before + between + after)
        first_count, second_count = self._count_kept(first_mask, second_mask, self.tokenizer.limit - special)
        second_start = len(before) + first_count + len(between)  # (batch, 1)
        end = second_start + second_count + len(after)
        positions = torch.arange(as_size(end.max(), 2, self.tokenizer.limit), device=first.device)[None]

        def place(codes: Tensor, start: Tensor) -> Tensor:
            return codes.gather(1, (positions - start + skipped).clamp(0, codes.shape[1] - 1))

        is_second, first_start = positions >= second_start, torch.full_like(end, len(before))
        codes = torch.where(is_second, place(second, second_start), place(first, first_start))
        for stop, marks in ((first_start, before), (second_start, between), (end, after)):
            for offset, mark in enumerate(marks, -len(marks)):
                codes = torch.where(positions == stop + offset, mark, codes)
        segments = is_second.long() * self.second_segment if self.second_segment else None
        return self.read(codes, positions < end, segments)

    def _count_kept(self, first_mask: Tensor, second_mask: Tensor, room: int) -> tuple[Tensor, Tensor]:
        """Count the tokens of each text that fit into `room` together, as two `(batch, 1)`."""
        special = len(self.tokenizer.opening) + len(self.tokenizer.closing)
        first, second = (
            (each.long().sum(1, keepdim=True) - special).clamp(min=0) for each in (first_mask, second_mask)
        )
        half = room // 2 + room % 2 * (first > second).long()
        first = torch.minimum(first, torch.maximum(room - second, half))
        return first, torch.minimum(second, room - first)

    def compare(self, folder: Path, x: Shape) -> list[Comparison]:
        lower_case = read_sentence_settings(self.card.source.model, folder).lower_case
        split = load_tokenizer(folder, lower_case=lower_case)
        cut = {"truncation": True, "max_length": self.tokenizer.limit}
        firsts = [self.tokenizer.prompt + text for text in PROBE_TEXTS]
        inputs: list[Tensor] = []
        for texts in (firsts, firsts[::-1]):
            codes = nn.utils.rnn.pad_sequence(
                list(map(torch.tensor, split(texts, **cut)["input_ids"])), True, -1
            )
            inputs += [codes, codes >= 0]
        segments = {"return_token_type_ids": bool(self.second_segment)}
        pairs = [
            split(*each, **cut, **segments, return_tensors="pt")
            for each in zip(firsts, firsts[::-1], strict=True)
        ]
        return list(map(self._pair_with_library, self(*inputs), pairs))
