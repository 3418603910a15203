"""Whether a model has learnt anything, judged against its baseline."""

from trainer.figures.formatting import format_number
from trainer.scores.metrics import Scores
from trainer.tasks.base import declared_metrics

TARGETS_NAMED = 3


def find_shortfalls(scores: Scores, baseline: Scores, rows: str = "validation") -> list[str]:
    """A sentence for each target whose headline metric or loss is no better than the baseline's on those `rows`."""
    sentences = []
    for target, own in scores.items():
        plain = baseline.get(target, {})
        if metric := _losing_metric(own, plain):
            figures = f"{metric} {format_number(own[metric])}, against {format_number(plain[metric])}"
            sentences.append(f"The model does not beat the baseline for `{target}` on {rows}: {figures}.")
    if len(sentences) > TARGETS_NAMED:
        return [
            *sentences[:TARGETS_NAMED],
            f"It does not beat the baseline for {len(sentences)} targets in all.",
        ]
    return sentences


def _losing_metric(own: dict[str, float], plain: dict[str, float]) -> str | None:
    directions = {name: metric.higher_is_better for name, metric in declared_metrics().items()}
    ranking = [name for name in own if name in plain and directions.get(name) is not None]
    headline = [name for name in ranking if name != "loss"][:1]
    for name in [*headline, *(name for name in ranking if name == "loss")]:
        if not (own[name] > plain[name] if directions[name] else own[name] < plain[name]):
            return name
    return None
