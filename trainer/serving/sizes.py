"""Estimating the cost of a request before working on it. All sizes are in bytes of memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from layers.base import CostlyLayer
from layers.graph import Graph, Node
from layers.kinds.attention.spec import Attention
from layers.kinds.boundary.spec import scored_layers
from layers.tasks.revision import count_precedents
from trainer.data.rows import Array, Ragged, Rows, Samples, lengths_of
from trainer.dataset.encoding import Encoding
from trainer.serving.refusals import TOO_LARGE, Fault, Refusal
from trainer.tasks.abilities import PredictsFiles

SHARE_AT_ONCE = 8
"""Divides a request's memory limit to give the limit for anything that cannot be split, such as one image."""
SLICE_BYTES = 32 << 20
HEADERS_AT_ONCE = 16

BODY_BYTE = 64
"""The estimated bytes of memory needed to parse one byte of a request's JSON and read it as a table."""
CONTAINER = 512
"""The estimated bytes of memory needed to parse one list or object in a request's JSON."""
LIST_ITEM = 512
"""The estimated bytes of memory needed to read one list item, such as a token or a vector's number, into a table."""
TEXT_BYTE = 200
"""The estimated bytes of memory needed to tokenize one byte of text, as each token keeps its text and its offsets."""
BYTES_PER_STEP = 4
"""The assumed bytes of text per token, used to estimate a text's length before it is tokenized."""
NETWORK_VALUE = 8
ANSWER_CELL = 256
WINDOW_CELL = 16
PRODUCTS_PER_BYTE = 16
"""How many multiplications take as long as filling one byte of memory."""
INNER_WIDTH = 16
"""The estimated memory that a pretrained model uses for each step of a sequence, as a multiple of its output."""
VALUES_PER_POSITION = 768
"""About how many input values of an image or a sound make up one patch in a pretrained model."""


@dataclass(frozen=True)
class Sizes:
    """The estimated bytes of each sample of a request."""

    decoded: Array
    """The bytes of each sample's decoded files, texts and answer. The server's limits count these."""
    work: Array
    """Each sample's decoded bytes, plus the estimated cost of its forward pass in the same unit."""

    def slices(self) -> Iterator[range]:
        """Split the samples into consecutive ranges that are each processed at once. A large sample gets its own."""
        totals, start = np.cumsum(self.work), 0
        while start < len(totals):
            end = int(np.searchsorted(totals, totals[start] - self.work[start] + SLICE_BYTES, "right"))
            yield range(start, max(end, start + 1))
            start = max(end, start + 1)


class Gauge:
    """Measures the requests for one model, and refuses those that are over the limits."""

    def __init__(self, encoding: Encoding, graph: Graph, max_decoded: int, networks: int = 1) -> None:
        """`graph` is the model's network, or the first of the `networks` of an ensemble."""
        self.max_decoded = max_decoded
        self.max_at_once = max_decoded // SHARE_AT_ONCE
        self._encoders = [*encoding.inputs, *encoding.targets]
        self._ragged = {
            each.name: list(each.treatments()) for each in encoding.inputs if graph[each.name].timeline
        }
        self._input_values = sum(_count_values(graph[each.name]) for each in encoding.inputs)
        tasks = {name: layer.task for name, layer in scored_layers(graph).items()}
        self._passes = networks * (1 + max(map(count_precedents, tasks.values())))
        in_table = [tasks[each.name] for each in encoding.targets if not isinstance(each, PredictsFiles)]
        self._cells = 1 + sum(task.width for task in in_table if not task.target.timeline)
        self._cells_per_step = sum(bool(task.target.timeline) for task in in_table)
        stepwise = [node for node in graph if node.timeline or any(graph[s].timeline for s in node.sources)]
        names = {node.name for node in stepwise}
        self._work_per_sample = sum(
            _estimate_work(node, has_steps=False) for node in graph if node.name not in names
        )
        self._work_per_step = sum(
            _estimate_work(node, has_steps=True) * _share_of_steps(graph, node) for node in stepwise
        )
        self._memory_per_step = NETWORK_VALUE * sum(
            _count_values(node)
            * _share_of_steps(graph, node)
            * (INNER_WIDTH if isinstance(node.layer, CostlyLayer) else 1)
            for node in stepwise
            if node.timeline
        )
        self._attentions = sum(
            _share_of_steps(graph, node) ** 2 for node in stepwise if isinstance(node.layer, Attention)
        )

    def check_body(self, body: bytes) -> None:
        """Refuse an unparsed body with too many lists and objects. Brackets within strings count too, to be safe."""
        most = self.max_at_once // CONTAINER
        if len(body) > most and body.count(b"[") + body.count(b"{") > most:
            raise Refusal(TOO_LARGE, Fault(f"a request may have at most {most:,} lists and objects"))

    def measure_lists(self, items: int) -> int:
        """Estimate the bytes needed to read this many list items.

        Raises `Refusal` if they exceed the limit, since all of a request's records are read at once.
        """
        if (size := LIST_ITEM * items) > self.max_at_once:
            raise self._make_refusal(
                f"the {items:,} items of the lists take", size, self.max_at_once, "fewer"
            )
        return size

    def measure_windows(self, series: int, cells_ahead: int) -> int:
        """Estimate the bytes of the forecast windows for this many series. Raises `Refusal` if they exceed the limit.

        Each series gets a whole window and horizon, however few rows it has.
        """
        size = series * WINDOW_CELL * (self._input_values + cells_ahead)
        if size > self.max_at_once:
            raise self._make_refusal(
                f"the windows of {series:,} series take", size, self.max_at_once, "fewer series"
            )
        return size

    def measure(self, parts: Sequence[Rows], check: Callable[[], None]) -> list[Sizes]:
        """Estimate each sample's sizes from the headers of its files and the lengths of its texts and lists.

        Raises `Refusal` beyond a limit. `check` is called now and then.
        """
        sizes, total = [], 0.0
        for rows in parts:
            steps, text = self._measure_sequences(rows)
            decoded = TEXT_BYTE * text + self._measure_answers(rows, steps)
            total += decoded.sum()
            for start in range(0, len(rows), HEADERS_AT_ONCE):
                check()
                run = np.arange(start, min(start + HEADERS_AT_ONCE, len(rows)))
                some = rows if len(run) == len(rows) else rows.take(run)
                files = np.zeros(len(run)) + sum(each.decoded_bytes(some) for each in self._encoders)
                decoded[run] += files
                total += files.sum()
                self._check_samples(some, decoded[run], "once decoded, this takes")
                if total > self.max_decoded:
                    problem = "once decoded and answered, the records take at least"
                    raise self._make_refusal(problem, total, self.max_decoded, "fewer at a time")
            network = self._work_per_sample + self._work_per_step * steps + self._attentions * steps**2
            sizes.append(Sizes(decoded, decoded + network * self._passes))
        return sizes

    def check_steps(self, rows: Rows, samples: Samples) -> None:
        """Raise `Refusal` if an encoded sequence would need too much memory in the network.

        A sequence cannot be split, and the memory for attention grows with the square of its length.
        """
        if lengths := [each.lengths for each in samples.inputs.values() if isinstance(each, Ragged)]:
            steps = np.max(lengths, axis=0).astype(float)
            sizes = self._memory_per_step * steps + self._attentions * steps**2
            self._check_samples(rows, sizes, "in the network, the steps of this take")

    def _measure_sequences(self, rows: Rows) -> tuple[Array, Array]:
        """For each sample, about how many steps its longest sequence has, and the bytes of its texts."""
        steps, text = np.zeros(len(rows)), np.zeros(len(rows))
        for name in [name for names in self._ragged.values() for name in names if name in rows]:
            own_steps, own_text = _measure_sequence(rows, name)
            steps, text = np.maximum(steps, own_steps), text + own_text
        return steps, text

    def _measure_answers(self, rows: Rows, steps: Array) -> Array:
        """Estimate the bytes of each sample's response. A response with a row for each step repeats the id in each."""
        repeats = 0 if rows.step_ids is None else lengths_of(rows.step_ids)
        ids = 0 if rows.ids is None else _count_text_bytes(rows.ids)
        cells = self._cells + self._cells_per_step * steps + repeats
        sizes = ANSWER_CELL * cells + 4 * ids * (1 + repeats)
        if (layout := rows.layout) is not None:
            keys = sum(4 * _count_text_bytes(each).sum() + ANSWER_CELL * len(each) for each in layout.keys)
            sizes += keys / layout.samples
        return np.asarray(sizes)

    def _check_samples(self, rows: Rows, sizes: Array, problem: str) -> None:
        if sizes.max(initial=0) > self.max_at_once:
            record = rows.table.lines[int(sizes.argmax())] - 1
            raise self._make_refusal(problem, sizes.max(), self.max_at_once, "a smaller one", record)

    def _make_refusal(
        self, problem: str, size: float, most: int, wanted: str, record: int | None = None
    ) -> Refusal:
        message = (
            f"{problem} {math.ceil(size / 2**20):,} MiB, and the limit is {most / 2**20:,.0f}; "
            f"send {wanted}, or raise the server's --max-decoded"
        )
        return Refusal(TOO_LARGE, Fault(message, record))


def _count_values(node: Node) -> int:
    """How many values a layer gives for each sample, or for each step of a sequence."""
    return math.prod(filter(None, node.shape))


def _share_of_steps(graph: Graph, node: Node) -> float:
    """How many steps a layer has for each step of an input, after the strides between them."""
    rules = graph.trace_lengths(node.timeline)[1] if node.timeline else []
    return 1 / math.prod(stride for _, stride in rules)


def _estimate_work(node: Node, *, has_steps: bool) -> float:
    """Estimate a layer's cost for one sample or step, as the bytes of memory that could be filled in the same time.

    Each weight counts as one multiplication at each position. An embedding's weights count as none, since they are only
    looked up.
    """
    positions: float = math.prod(filter(None, node.shape[1:] if len(node.shape) > 2 else node.shape[:-1]))
    if isinstance(node.layer, CostlyLayer):
        positions = 1 if has_steps else math.prod(filter(None, node.input_shapes[0])) / VALUES_PER_POSITION
    elif node.layer.takes_codes:
        positions = 0
    return NETWORK_VALUE * _count_values(node) + node.owner.parameter_count * positions / PRODUCTS_PER_BYTE


def _measure_sequence(rows: Rows, name: str) -> tuple[Array | int, Array | int]:
    if (array := rows.arrays.get(name)) is not None:
        return (array.lengths if isinstance(array, Ragged) else math.prod(array.shape[1:2])), 0
    column = rows.column(name)
    if column.dtype == pl.List(pl.String):
        return lengths_of(column), _count_text_bytes(column.list.join(""))
    if isinstance(column.dtype, pl.List):
        return lengths_of(column), 0
    return _count_text_bytes(column) / BYTES_PER_STEP, _count_text_bytes(column)


def _count_text_bytes(column: pl.Series) -> Array:
    return column.cast(pl.String).str.len_bytes().fill_null(0).to_numpy().astype(float)
