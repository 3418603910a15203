"""Whether a model has learnt anything, judged against its baseline."""

from trainer.figures.formatting import format_number
from trainer.scores.metrics import Scores
from trainer.tasks.base import load_metrics

TARGETS_NAMED = 3


def find_shortfalls(scores: Scores, baseline: Scores, rows: str = "validation") -> list[str]:
    """Write a sentence for each target whose headline metric or loss is no better than the baseline's.

    `rows` names the split that was scored.
    """
    sentences = []
    for target, own in scores.items():
        to_beat = baseline.get(target, {})
        if metric := _find_losing_metric(own, to_beat):
            figures = f"{metric} {format_number(own[metric])}, against {format_number(to_beat[metric])}"
            sentences.append(f"The model does not beat the baseline for `{target}` on {rows}: {figures}.")
    if len(sentences) > TARGETS_NAMED:
        return [
            *sentences[:TARGETS_NAMED],
            f"It does not beat the baseline for {len(sentences)} targets in all.",
        ]
    return sentences


def _find_losing_metric(own: dict[str, float], baseline: dict[str, float]) -> str | None:
    """Name the headline metric, or else the loss, if the model's value is no better than the baseline's."""
    directions = {name: metric.higher_is_better for name, metric in load_metrics().items()}
    ranking = [name for name in own if name in baseline and directions.get(name) is not None]
    headline = [name for name in ranking if name != "loss"][:1]
    for name in [*headline, *(name for name in ranking if name == "loss")]:
        if not (own[name] > baseline[name] if directions[name] else own[name] < baseline[name]):
            return name
    return None
