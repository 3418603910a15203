"""The backtest: a trial's folds that follow each other in time, each scored beside the baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trainer.dataset.abilities import SpansPeriod
from trainer.dataset.sampler import SAMPLERS, sampler_for
from trainer.figures.blocks import Block, Section, TextTable
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.metrics import Scores
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.summaries.scores import tabulate_scores
from trainer.sweeps.out_of_fold import load_fold_models
from trainer.sweeps.record import SweepRecord, Trial
from trainer.tasks.base import load_metrics
from trainer.tasks.result import EvaluationResult
from trainer.tasks.verdict import find_shortfalls


@dataclass(frozen=True)
class FoldScores:
    first: str
    last: str
    """The last time that the fold is scored on. `first` is the first."""
    scores: Scores
    baseline: Scores


@dataclass(frozen=True)
class Backtest:
    folds: list[FoldScores]
    pooled: dict[str, EvaluationResult]
    """For each target, the predictions of all the folds together."""
    baseline: Scores
    """The baseline's scores on all the folds together."""
    is_tuned: bool
    """Whether any head has statistics that are chosen on held-out rows, such as the width of an interval."""

    def tabulate(self) -> TextTable:
        named = {f"{number}: {fold.first} to {fold.last}": fold for number, fold in enumerate(self.folds)}
        scores = {name: fold.scores for name, fold in named.items()}
        scores["all"] = {target: result.scores for target, result in self.pooled.items()}
        baselines = {name: fold.baseline for name, fold in named.items()} | {"all": self.baseline}
        caption = "Each fold learns only from the steps before it."
        if self.is_tuned:
            caption += " Its intervals are set on the folds before it, and not on its own rows as in its run."
        return replace(tabulate_scores("fold", scores, baselines), title="Backtest", caption=caption)

    @property
    def shortfalls(self) -> list[str]:
        """Sentences that warn of each fold on which the model does not beat the baseline."""
        return [
            sentence
            for number, fold in enumerate(self.folds)
            for sentence in find_shortfalls(fold.scores, fold.baseline, f"fold {number}, from {fold.first}")
        ]

    def build_sections(self) -> list[Section]:
        charts = [chart for target in self.pooled for chart in self._draw_by_fold(target)]
        details = [
            Section(f"All folds, for {target}", list(result.evaluator.blocks(result)))
            for target, result in self.pooled.items()
        ]
        return [Section("Backtest", [self.tabulate(), *charts]), *details]

    def _draw_by_fold(self, target: str) -> Iterator[Block]:
        """Chart the first metric that the baseline has too, and those that have no better direction, as coverage."""
        own, directions = self.pooled[target].scores, load_metrics()
        compared = [name for name in own if name in self.baseline[target]][:1]
        neutral = [name for name in own if name in directions and directions[name].higher_is_better is None]
        numbers = list(range(len(self.folds)))
        for metric in dict.fromkeys([*compared, *neutral]):
            lines = {"model": [fold.scores[target].get(metric, math.nan) for fold in self.folds]}
            if metric in self.baseline[target]:
                lines["baseline"] = [fold.baseline[target].get(metric, math.nan) for fold in self.folds]
            traces = []
            for colour, (name, values) in enumerate(lines.items()):
                traces += [
                    Trace("line", numbers, values, name, colour),
                    Trace("dots", numbers, values, "", colour),
                ]
            caption = f"For {target}, from {self.folds[0].first} to {self.folds[-1].last}."
            x, y = Axis.over("fold", numbers, whole=True), Axis.over(metric, *lines.values(), 0)
            yield Chart(f"Backtest: {metric}", caption, x, y, traces)


def run_backtest(folder: Path, record: SweepRecord, trial: Trial) -> Backtest | None:
    """Score the folds of a finished trial again, or give None if it has no folds that follow each other in time.

    A fold's own intervals were fitted to the very rows that it is scored on. Here they are set on the earlier folds.
    """
    first_run = checkpoint_path(folder / next(iter(record.list_runs(trial))))
    if not record.settings.folds or not issubclass(
        SAMPLERS.called(describe(first_run).encoding.sampler), SpansPeriod
    ):
        return None

    from trainer.evaluation.in_order import FoldsInOrder

    scorer, folds = FoldsInOrder(), []
    for model in load_fold_models(folder, record, trial):
        split = model.held_out_split()
        sampler = sampler_for(split)
        assert isinstance(sampler, SpansPeriod)
        folds.append(FoldScores(*sampler.describe_period(), *scorer.score_next(model.network, split)))
    baseline = {target: result.scores for target, result in scorer.pooled_baseline.items()}
    return Backtest(folds, scorer.pooled, baseline, is_tuned=bool(scorer.earlier))
