"""The data, the network and the scores, as tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from layers.graph import Graph, Node
from layers.shapes import shape_text
from trainer.dataset.loading import Dataset
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Scores
from trainer.tasks.result import EvaluationResult
from trainer.terminal.console import Console

NAMES_SHOWN = 8


def data_lines(dataset: Dataset) -> list[str]:
    noun = dataset.sampler.noun
    counts = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    reason = dataset.split_reason and f"Validation {noun}: {dataset.split_reason}"
    return [line for line in (dataset.summary, f"{noun.capitalize()}: {counts}", reason) if line]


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
    for line in data_lines(dataset):
        console.say(line)
    console.say()
    console.table(("taken as", "fields"), rows, text_columns=2)
    console.say()


def parameters_text(node: Node) -> str:
    if node.shares is not None:
        return "shared"
    if not node.parameter_count:
        return ""
    return f"{node.parameter_count:,} frozen" if node.frozen else f"{node.parameter_count:,}"


def show_network(console: Console, graph: Graph, engines: Mapping[str, str]) -> None:
    def row(node: Node, before: Node | None) -> tuple[str, ...]:
        is_next = before is not None and node.sources == (before.name,)
        sources = "" if is_next else ", ".join(node.sources)
        return (
            node.name,
            node.layer.type_name,
            sources,
            engines.get(node.name, ""),
            shape_text(node.shape),
            parameters_text(node),
        )

    rows = [row(node, before) for node, before in zip(graph, (None, *graph), strict=False)]
    total = ("total", "", "", "", "", f"{graph.parameter_count:,}")
    console.table(("layer", "type", "from", "engine", "shape", "parameters"), [*rows, total], text_columns=5)
    console.say()


def show_scores(
    console: Console, title: str, scores: Mapping[str, Scores], baselines: Mapping[str, Scores] | None = None
) -> None:
    """A row for each target of each entry, such as a split, and under it the baseline of that entry if it has one."""
    entries = []
    for name, each in scores.items():
        for target, metrics in each.items():
            entries.append((name, target, metrics))
            if baseline := (baselines or {}).get(name, {}).get(target):
                entries.append(("  baseline", "", baseline))
    shown = list(dict.fromkeys(metric for *_, metrics in entries for metric in metrics))
    rows = [
        (name, target, *(format_number(metrics[metric]) if metric in metrics else "" for metric in shown))
        for name, target, metrics in entries
    ]
    console.table((title, "target", *shown), rows, text_columns=2)


def show_advice(console: Console, results: Iterable[EvaluationResult], rows: str) -> None:
    for table in filter(None, (result.evaluator.advice(result) for result in results)):
        console.say(f"\n{table.title}, on {rows}:")
        console.table(table.header, table.rows)
        console.say(table.caption)


def show_run_scores(console: Console, results: Mapping[str, Any]) -> None:
    """`results` are the content of `metrics.json`."""
    if scores := {split: results[split] for split in ("validation", "test") if split in results}:
        show_scores(console, "split", scores, results.get("baseline"))
