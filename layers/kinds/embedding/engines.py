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


def _starts(call: Call[Lookup], columns: list[int], sizes: list[int]) -> tuple[Tensor | None, Tensor]:
    """Return the indices of `columns` (`None` if that is all columns), and each one's offset, given their `sizes`."""
    chosen = None if len(columns) == len(call.layer.levels) else torch.tensor(columns, device=call.device)
    return chosen, torch.tensor([0, *accumulate(sizes)][:-1], dtype=torch.long, device=call.device)


def _one_hot_layout(call: Call[Lookup]) -> tuple[Tensor | None, Tensor, int]:
    sizes = [call.layer.levels[column] - 1 for column in call.layer.one_hot_columns]
    return *_starts(call, call.layer.one_hot_columns, sizes), sum(sizes)


def _table_layout(call: Call[Lookup]) -> tuple[Tensor | None, Tensor]:
    columns = call.layer.embedded_columns
    return _starts(call, columns, [call.layer.levels[column] for column in columns])


@engine(Lookup, "torch")
def lookup_torch(call: Call[Lookup], codes: Tensor, weight: Tensor | None = None) -> Tensor:
    parts = []
    columns, starts, width = call.once(_one_hot_layout)
    if width:
        own = codes if columns is None else codes.index_select(1, columns)
        is_known = own.clamp(max=1)  # an unknown code writes a 0 in the place of code 1
        zeros = torch.zeros(codes.shape[0], width, dtype=call.dtype, device=call.device)
        parts.append(zeros.scatter_(1, (own - is_known).add_(starts), is_known.to(call.dtype)))
    if weight is not None:
        columns, starts = call.once(_table_layout)
        own = codes if columns is None else codes.index_select(1, columns)
        parts.append(F.embedding(own + starts, weight).flatten(1))
    return _shaped(call, parts[0] if len(parts) == 1 else torch.cat(parts, 1))
