from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.pretrained.spec import PublishedEncoder
from layers.runtime.batch import Steps
from layers.runtime.engines import Call, engine

TEXTS_AT_ONCE = 64
MOST_PADDING = 192
"""The tokens of padding that cost about as much as one more call of a model."""


def count_group_sizes(lengths: Sequence[int]) -> list[int]:
    """Cut ascending lengths into groups that each need little padding, and give the size of each.

    >>> count_group_sizes([5, 6, 9, 90, 91])
    [3, 2]
    """
    groups: list[list[int]] = [[]]
    for length in lengths:
        if len(groups[-1]) == TEXTS_AT_ONCE or len(groups[-1]) * length - sum(groups[-1]) > MOST_PADDING:
            groups.append([])
        groups[-1].append(length)
    return list(map(len, groups))


def _count_tokens(x: Tensor, steps: Steps) -> Tensor:
    """Count each text's tokens. A list of words, `(batch, words, tokens)`, has several at each step."""
    return steps.lengths if x.ndim == 2 else (x > 0).flatten(1).sum(1).cpu()


@engine(PublishedEncoder, "torch")
def published(call: Call[PublishedEncoder], /, *inputs: Tensor, **_: Tensor) -> Tensor:
    """Run a pretrained layer's module. Texts of similar length go through together, which saves most of the padding."""
    assert call.module is not None
    module: Callable[..., Tensor] = (
        call.module if call.module.training == call.updating else call.module.train(call.updating)
    )
    steps = [each for each in call.input_steps or [call.steps] if each is not None]
    if not steps:
        return module(*inputs)
    if torch.compiler.is_exporting():
        return module(*(tensor for x, own in zip(inputs, steps, strict=True) for tensor in (x, own.mask)))
    lengths, order = torch.stack(list(map(_count_tokens, inputs, steps))).sum(0).sort(stable=True)
    parts = []
    for rows in order.split(count_group_sizes(lengths.tolist())):
        fed = []
        for x, own in zip(inputs, steps, strict=True):
            width = max(int(own.lengths[rows].max()), 1)
            fed += [x[rows, :width], own.mask[rows, :width]]
        y = module(*fed)
        parts.append(F.pad(y, (0, 0, 0, steps[0].width - width)) if call.layer.output == "steps" else y)
    return torch.cat(parts)[order.argsort().to(call.device)]
