from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.embedding.spec import Lookup
from layers.runtime.engines import Call, engine


@engine(Lookup, "reference")
def lookup_reference(call: Call[Lookup], codes: Tensor, weight: Tensor | None = None) -> Tensor:
    layer = call.layer  # codes: (rows, columns)
    parts = [(codes[:, [c]] == torch.arange(1, layer.levels[c])).double() for c in layer.one_hot_columns]
    if weight is not None:
        tables = weight.split([layer.levels[c] for c in layer.embedded_columns])
        parts += [table[codes[:, c]] for table, c in zip(tables, layer.embedded_columns, strict=True)]
    return _shaped(call, torch.cat(parts, 1))


def _shaped(call: Call[Lookup], y: Tensor) -> Tensor:
    return y if call.node.timeline is None else y.unsqueeze(1)


def _indices(call: Call[Lookup]) -> tuple[Tensor, ...]:
    """The column and code behind each one-hot feature; each embedded column and its first table row."""
    layer = call.layer
    hot = [(column, code) for column in layer.one_hot_columns for code in range(1, layer.levels[column])]
    starts = list(accumulate((layer.levels[column] for column in layer.embedded_columns), initial=0))[:-1]
    lists = [column for column, _ in hot], [code for _, code in hot], layer.embedded_columns, starts
    return tuple(torch.tensor(each, dtype=torch.long, device=call.device) for each in lists)


@engine(Lookup, "torch")
def lookup_torch(call: Call[Lookup], codes: Tensor, weight: Tensor | None = None) -> Tensor:
    hot_columns, hot_codes, columns, starts = call.once(_indices)
    parts = []
    if len(hot_columns):
        parts.append((codes.gather(1, hot_columns.expand(len(codes), -1)) == hot_codes).to(call.dtype))
    if weight is not None:
        parts.append(F.embedding(codes.index_select(1, columns) + starts, weight).flatten(1))
    return _shaped(call, parts[0] if len(parts) == 1 else torch.cat(parts, 1))
