"""Layers that turn integer codes, such as categories and tokens, into vectors."""

from itertools import accumulate
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt, PositiveInt

from layers.base import Composite, Layer, Normal, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.kinds.arrangement.spec import Concat
from layers.kinds.boundary.spec import Input
from layers.shapes import Shape, is_ragged

if TYPE_CHECKING:
    from layers.wiring import Site


class Embedding(Layer, kind="embedding"):
    """Look up a learnt vector for each token of a sequence, or for each category column of a row.

    A row's vectors are joined into one, with the one-hot columns first. Code 0 stands for an unknown value:
    it has a vector of its own, and is all zeros in a one-hot column.
    """

    takes_codes = True
    examples = [
        ({"size": 3}, (None,)),
        ({"size": 2}, (3,)),
        ({"size": 2, "one_hot_up_to": 4}, (3,)),
        ({"one_hot_up_to": 64}, (2,)),
    ]

    size: PositiveInt = 16
    """The length of each vector."""
    one_hot_up_to: NonNegativeInt = 0
    """A column with at most this many known values is one-hot encoded instead, and has no weights."""

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        if not isinstance(source.layer, Input) or source.layer.levels is None:
            raise InputError(
                "needs category codes or tokens", fix="read `categories`, or a text or token field"
            )
        return site.add(
            Lookup(size=self.size, one_hot_up_to=self.one_hot_up_to, levels=source.layer.levels), source
        )

    def output_shape(self, x: Shape) -> Shape:
        raise TypeError("an embedding is sized by `Lookup`, which knows the codes")


class Lookup(Embedding):
    """An embedding that knows how many codes each column has. All columns share one table."""

    levels: list[int]

    @property
    def one_hot_columns(self) -> list[int]:
        """The indices of the one-hot encoded columns. A column with no known values is not among them, since it would
        give no features at all.
        """
        return [column for column, count in enumerate(self.levels) if 0 < count - 1 <= self.one_hot_up_to]

    @property
    def embedded_columns(self) -> list[int]:
        return sorted(set(range(len(self.levels))) - set(self.one_hot_columns))

    def output_shape(self, x: Shape) -> Shape:
        width = sum(self.levels[column] - 1 for column in self.one_hot_columns)
        width += self.size * len(self.embedded_columns)
        return (None, width) if is_ragged(x) else (width,)

    def params(self, x: Shape) -> dict[str, Param]:
        rows = sum(self.levels[column] for column in self.embedded_columns)
        # Categories start near zero, beside their row's other features. Tokens are all that their steps have.
        return {"weight": Param((rows, self.size), Normal(0.3 if is_ragged(x) else 0.05))} if rows else {}

    def to_onnx(self, graph: OnnxBuilder, codes: str, weight: "Array | None" = None) -> str:
        codes = graph.node("Unsqueeze", codes, [2]) if is_ragged(graph.shape) else codes  # (..., columns)
        parts = []
        if hot := [
            (column, code) for column in self.one_hot_columns for code in range(1, self.levels[column])
        ]:
            columns, wanted = zip(*hot, strict=True)
            matches = graph.node("Equal", graph.node("Gather", codes, columns, axis=-1), wanted)
            parts.append(graph.cast(matches, "float32"))
        if weight is not None:
            *starts, _ = accumulate((self.levels[column] for column in self.embedded_columns), initial=0)
            rows = graph.node("Add", graph.node("Gather", codes, self.embedded_columns, axis=-1), starts)
            vectors = graph.node("Gather", weight, rows)
            parts.append(graph.reshape(vectors, len(graph.shape), len(starts) * self.size))
        return graph.node("Concat", *parts, axis=-1)


class Features(Composite, kind="features"):
    """All the columns of a table as one vector: the standardised input `numbers`, then the input `categories`.

    A category column with up to 64 values is one-hot encoded, and one with more gets an embedding of size 16. The
    network's first layer reads this layer by default, so you need not write it.
    """

    arity = (0, 0)

    def place(self, site: "Site", *sources: Node) -> Node:
        parts = []
        for name, signature in site.draft.inputs.items():
            if isinstance(signature, TableInput):
                # Checkpoints hold weights of these sizes, so they can never change.
                node, embedding = site.read(name), Embedding(size=16, one_hot_up_to=64)
                parts.append(embedding.place(site.part(name), node) if signature.levels else node)
        if not parts:
            raise InputError("the data has no number, date or category column", fix="remove it")
        return parts[0] if len(parts) == 1 else site.add(Concat(), *parts)


class TableInput(Input):
    """Columns of a table, side by side: numbers, or the codes of categories."""

    joined_by = Features
