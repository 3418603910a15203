"""One score out of many, as `train.monitor` names it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from layers.errors import InputError, listing, suggestion
from layers.graph import Graph
from layers.kinds.boundary.spec import scored_layers
from trainer.config.run import TrainConfig
from trainer.scores.metrics import Scores
from trainer.tasks.base import declared_metrics, metric_names


@dataclass(frozen=True)
class Monitor:
    """`loss` is the weighted sum over the targets, and a bare `METRIC` its mean over those that have it."""

    text: str
    own: Mapping[str, bool | None] = field(default_factory=dict)
    """Whether more is better, for each of the user's own metrics."""

    @classmethod
    def of(cls, train: TrainConfig, text: str | None = None) -> Self:
        return cls(
            text or train.monitor, {name: each.higher_is_better for name, each in train.metrics.items()}
        )

    @property
    def directions(self) -> dict[str, bool | None]:
        return {**{name: each.higher_is_better for name, each in declared_metrics().items()}, **self.own}

    @property
    def target(self) -> str:
        return self.text.rpartition(".")[0]

    @property
    def metric(self) -> str:
        return self.text.rpartition(".")[2]

    def require_known(self) -> None:
        """The check that needs no network."""
        metrics = self.directions
        if self.metric not in metrics:
            raise InputError(f"there is no metric `{self.metric}`", fix=suggestion(self.metric, metrics))
        if metrics[self.metric] is None and self.metric in self.own:
            fix = f"set `train.metrics.{self.metric}.higher_is_better`"
            raise InputError(f"`{self.metric}` does not say whether more of it is better", fix=fix)
        if metrics[self.metric] is None:
            problem = f"`{self.metric}` cannot rank models, since neither more nor less of it is better"
            raise InputError(problem, fix="use another metric, such as `loss`")

    @property
    def higher_is_better(self) -> bool:
        self.require_known()
        return bool(self.directions[self.metric])

    def check(self, graph: Graph) -> None:
        self.require_known()
        tasks = {name: layer.task for name, layer in scored_layers(graph).items()}
        if self.target and self.target not in tasks:
            raise InputError(f"`{self.target}` is not a target", fix=suggestion(self.target, tasks))
        chosen = [task for name, task in tasks.items() if self.target in ("", name)]
        offered = dict.fromkeys(name for task in chosen for name in metric_names(task))
        if self.metric not in (*offered, *self.own):
            raise InputError(
                f"`{self.metric}` does not apply to this target", fix=f"use one of {listing(offered)}"
            )

    def value(self, scores: Scores, graph: Graph | None = None) -> float:
        """NaN where the metric is not defined on these rows. `graph` gives the weights of the losses."""
        if self.text == "loss":
            weights = {name: layer.weight for name, layer in scored_layers(graph).items()} if graph else {}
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
        return math.inf if math.isnan(value) else -value if self.higher_is_better else value
