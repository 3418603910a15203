"""One score out of many, as `train.monitor` names it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from layers.errors import InputError, listing, suggestion
from layers.graph import Graph, Target
from layers.kinds.boundary.spec import Scored
from trainer.config.run import HIGHER_IS_BETTER
from trainer.scores.metrics import Scores, metric_names


@dataclass(frozen=True)
class Monitor:
    """`loss` is the weighted sum over the targets, and a bare `METRIC` its mean over those that have it."""

    text: str

    @property
    def target(self) -> str:
        return self.text.rpartition(".")[0]

    @property
    def metric(self) -> str:
        return self.text.rpartition(".")[2]

    def check(self, targets: Mapping[str, Target]) -> None:
        if self.target and self.target not in targets:
            raise InputError(f"`{self.target}` is not a target", fix=suggestion(self.target, targets))
        chosen = [target for name, target in targets.items() if self.target in ("", name)]
        offered = dict.fromkeys(name for target in chosen for name in metric_names(target))
        if self.metric not in offered:
            raise InputError(
                f"`{self.metric}` does not apply to this target", fix=f"use one of {listing(offered)}"
            )

    def value(self, scores: Scores, graph: Graph | None = None) -> float:
        """NaN where the metric is not defined on these rows. `graph` gives the weights of the losses."""
        if self.text == "loss":
            weights = {n.layer.target: n.layer.weight for n in graph or () if isinstance(n.layer, Scored)}
            losses = [weights.get(name, 1) * each.get("loss", math.nan) for name, each in scores.items()]
            return sum(losses) if losses else math.nan
        values = [
            metrics[self.metric]
            for target, metrics in scores.items()
            if self.target in ("", target) and self.metric in metrics
        ]
        return sum(values) / len(values) if values else math.nan

    def badness(self, value: float) -> float:
        """A sort key: lower is better, and NaN is worst."""
        return math.inf if math.isnan(value) else -value if HIGHER_IS_BETTER[self.metric] else value
