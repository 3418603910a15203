"""The data, the network, scores and comparisons, as the commands print them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from layers.graph import Graph
from trainer.dataset.loading import Dataset
from trainer.evaluation.comparison import ComparedModel, TargetComparison
from trainer.summaries.comparison import LEGEND, describe_rows, tabulate_comparison
from trainer.summaries.data import describe_cache, describe_splits, tabulate_fields
from trainer.summaries.network import tabulate_layers
from trainer.summaries.scores import tabulate_scores
from trainer.tasks.result import EvaluationResult
from trainer.terminal.console import Console

COLUMNS_AT_A_TIME = 4
"""How many columns of a comparison are printed side by side, besides the models' names."""


def show_data(console: Console, dataset: Dataset, *, every_name: bool = False) -> None:
    for line in filter(None, [*describe_splits(dataset), describe_cache(dataset)]):
        console.say(line)
    console.say()
    console.show_table(tabulate_fields(dataset.encoding, every_name=every_name))
    console.say()


def show_network(console: Console, graph: Graph, engines: Mapping[str, str]) -> None:
    console.show_table(tabulate_layers(graph, engines))
    console.say()


def show_advice(console: Console, results: Iterable[EvaluationResult], rows: str) -> None:
    """Print the extra table, such as of thresholds, that a task offers. `rows` says what was scored, in words."""
    for table in filter(None, (result.evaluator.advice(result) for result in results)):
        console.say(f"\n{table.title}, on {rows}:")
        console.show_table(table)
        console.say(table.caption)


def show_run_scores(console: Console, results: Mapping[str, Any]) -> None:
    """Print a run's validation and test scores with their baselines, from the content of its `metrics.json`."""
    if scores := {split: results[split] for split in ("validation", "test") if split in results}:
        console.show_table(tabulate_scores("split", scores, results.get("baseline")))


def show_comparison(
    console: Console, models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]
) -> None:
    """Print several models' scores on each target, a few columns at a time so that the lines stay short."""
    for target, comparison in comparisons.items():
        console.say(f"{describe_rows(models)}, for `{target}`:")
        for part in tabulate_comparison(comparison).split_columns(COLUMNS_AT_A_TIME):
            console.show_table(part)
            console.say()
    console.say(LEGEND)
