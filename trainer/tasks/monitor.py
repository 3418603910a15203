"""The one score by which epochs or trials are ranked, as `train.monitor` names it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from layers.errors import InputError, Mistake, listing, suggestion
from layers.graph import Graph
from layers.kinds.boundary.spec import scored_layers
from layers.tasks.base import Task
from trainer.config.run import TrainConfig
from trainer.data.rows import Split
from trainer.scores.metrics import Scores
from trainer.tasks.base import evaluator_for, list_metric_names, load_metrics


@dataclass(frozen=True)
class Monitor:
    """The score by which epochs or trials are ranked: `loss`, `METRIC` or `TARGET.METRIC`.

    `loss` is the weighted sum over the targets. A bare `METRIC` is the mean over the targets that have that metric.
    """

    text: str
    own: Mapping[str, bool | None] = field(default_factory=dict)
    """Whether more is better, for each metric in `train.metrics`. `None` where the user has not said."""
    own_targets: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """The targets that each metric in `train.metrics` scores, or `None` for a metric that scores them all."""

    @classmethod
    def of(cls, train: TrainConfig, text: str | None = None) -> Self:
        directions = {name: each.higher_is_better for name, each in train.metrics.items()}
        targets = {name: each.targets for name, each in train.metrics.items()}
        return cls(text or train.monitor, directions, targets)

    @property
    def directions(self) -> dict[str, bool | None]:
        """Whether more is better, for every built-in metric and every one of the user's."""
        return {**{name: each.higher_is_better for name, each in load_metrics().items()}, **self.own}

    @property
    def target(self) -> str:
        return self.text.rpartition(".")[0]

    @property
    def metric(self) -> str:
        return self.text.rpartition(".")[2]

    def require_known(self) -> None:
        """Raise `InputError` unless the monitored metric exists and says whether more is better."""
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

    def check(self, graph: Graph, validation: Split | None) -> None:
        """Raise `InputError` if the monitored score could not be computed for this network, on these validation
        rows."""
        self.require_known()
        tasks = {name: layer.task for name, layer in scored_layers(graph).items()}
        if self.target and self.target not in tasks:
            raise InputError(f"`{self.target}` is not a target", fix=suggestion(self.target, tasks))
        chosen = {name: task for name, task in tasks.items() if self.target in ("", name)}
        if self.metric in self.own:
            if chosen.keys().isdisjoint(self.own_targets.get(self.metric) or chosen):
                fix = f"add it to `train.metrics.{self.metric}.targets`"
                raise InputError(f"`{self.metric}` does not score `{self.target}`", fix=fix)
            return
        offered = dict.fromkeys(name for task in chosen.values() for name in list_metric_names(task))
        if self.metric not in offered:
            remedies = [load_metrics()[self.metric].remedy, f"use one of {listing(offered)}"]
            problem = f"`{self.metric}` does not apply to this target"
            raise InputError(problem, fix="; or ".join(filter(None, remedies)))
        if validation is not None:
            self._require_defined(chosen, validation)

    def _require_defined(self, tasks: Mapping[str, Task], validation: Split) -> None:
        """Raise `InputError` unless the validation rows can give the monitored metric for at least one target."""
        reasons: list[Mistake] = []
        for name, task in tasks.items():
            metrics = evaluator_for(name, task).metrics(validation.samples.labels[name], len(validation))
            for metric in (each for each in metrics if each.name == self.metric):
                try:
                    return metric.check(validation, name)
                except InputError as error:
                    reasons += error.mistakes
        if reasons:
            problem = f"`{self.metric}` cannot be computed on the validation rows: {reasons[0].problem}"
            raise InputError(problem, fix=f"use another metric, such as `loss`, or {reasons[0].fix}")
        return None

    def compute(self, scores: Scores, graph: Graph | None = None) -> float:
        """Compute the monitored score, which is NaN where its metric is undefined. `graph` gives the losses'
        weights."""
        if self.text == "loss":
            weights = {name: layer.weight for name, layer in scored_layers(graph).items()} if graph else {}
            losses = [weights.get(name, 1) * each.get("loss", math.nan) for name, each in scores.items()]
            return sum(losses) if losses else math.nan
        values = self.list_values(scores)
        return sum(values) / len(values) if values else math.nan

    def list_values(self, scores: Scores) -> list[float]:
        """List the monitored metric's value for each target that is monitored and has a value."""
        return [
            metrics[self.metric]
            for target, metrics in scores.items()
            if self.target in ("", target) and self.metric in metrics
        ]

    def to_sort_key(self, value: float) -> float:
        """Turn a monitored score into a sort key, for which lower is better and NaN is worst."""
        if math.isnan(value):
            return math.inf
        return -value if self.higher_is_better else value
