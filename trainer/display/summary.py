"""The data, the network and the scores, as tables."""

from collections import defaultdict
from collections.abc import Mapping

from layers.export.wording import shape_text
from layers.graph import Graph, Node
from trainer.config.run import HIGHER_IS_BETTER
from trainer.data.dataset import Dataset
from trainer.display.console import Console
from trainer.scores.metrics import Scores

NAMES_SHOWN = 8


def number(value: float) -> str:
    """
    >>> number(0.87123), number(48123.4), number(0.000012)
    ('0.8712', '48,123', '1.2e-05')
    """
    size = abs(value)
    if 1000 <= size < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if size == 0 or 0.001 <= size < 1000 else f"{value:.3g}"


def row_counts(dataset: Dataset) -> str:
    return ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())


def show_data(console: Console, dataset: Dataset, *, every_name: bool = False) -> None:
    by_treatment = defaultdict(list)
    for name, treatment in dataset.encoding.treatments().items():
        by_treatment[treatment].append(name)
    rows = []
    for treatment, names in by_treatment.items():
        is_cut = len(names) > NAMES_SHOWN and not every_name and not treatment.startswith("left out")
        rows.append(
            (treatment, ", ".join(names[:3]) + f" and {len(names) - 3} more" if is_cut else ", ".join(names))
        )
    console.say(f"Rows: {row_counts(dataset)}\n")
    console.table(("taken as", "fields"), rows, text_columns=2)
    console.say()


def show_network(console: Console, graph: Graph, engines: Mapping[str, str]) -> None:
    def row(node: Node, before: Node | None) -> tuple[str, ...]:
        is_next = before is not None and node.sources == (before.name,)
        sources = "" if is_next else ", ".join(node.sources)
        count = f"{node.parameter_count:,}{' frozen' * node.frozen}" if node.parameter_count else ""
        return (
            node.name,
            node.layer.type_name,
            sources,
            engines.get(node.name, ""),
            shape_text(node.shape),
            count,
        )

    rows = [row(node, before) for node, before in zip(graph, (None, *graph), strict=False)]
    total = ("total", "", "", "", "", f"{graph.parameter_count:,}")
    console.table(("layer", "type", "from", "engine", "shape", "parameters"), [*rows, total], text_columns=5)
    console.say()


def show_scores(console: Console, title: str, scores: Mapping[str, Scores]) -> None:
    """A row for each target of each entry, such as a split."""
    entries = [(name, target, metrics) for name, each in scores.items() for target, metrics in each.items()]
    shown = [metric for metric in HIGHER_IS_BETTER if any(metric in metrics for *_, metrics in entries)]
    rows = [
        (name, target, *(number(metrics[metric]) if metric in metrics else "" for metric in shown))
        for name, target, metrics in entries
    ]
    console.table((title, "target", *shown), rows, text_columns=2)
