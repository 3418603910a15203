"""The ensemble that ends a sweep with folds: the folds' own models, from the best mix of its trials."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainer.config.composition import adapt_for_inference
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Split
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import load_dataset
from trainer.dataset.summary import OUT_OF_FOLD
from trainer.evaluation.own_metrics import load_own_metrics
from trainer.evaluation.scoring import Evaluation, get_sample_weights, pair_with_truth
from trainer.evaluation.summarising import summarise
from trainer.evaluation.tuning import predict_for_tuning
from trainer.inference.model import Model
from trainer.inference.predictor import Predictor
from trainer.job.loading import load_cached
from trainer.storage import atomic, folders
from trainer.storage.checkpoint import Checkpoint, StoredEnsemble, StoredMember
from trainer.sweeps.mixing import choose_mix
from trainer.sweeps.out_of_fold import HeldOut
from trainer.sweeps.record import SweepRecord, Trial, hold_nothing_out
from trainer.sweeps.results import TrialResult
from trainer.tasks.base import list_metric_names
from trainer.tasks.evaluator_abilities import describe_tunings, select_threshold_users
from trainer.tasks.monitor import Monitor

MOST_CANDIDATES = 20
SMOOTH_OBJECTIVE = "log_loss"
"""What a mix of classifiers is chosen by, unless the user names an objective. Accuracy would follow chance."""
KEPT_APART = ("augment", "scaling")
"""The settings of `data` in which mixed trials may differ, since they change neither the rows nor their reading."""


class _FoldRun(NamedTuple):
    trial: int
    """The index of its trial among the candidates."""
    fold: int
    checkpoint: Checkpoint


@dataclass(frozen=True)
class SweepEnsemble:
    """A sweep's ensemble, with what the sweep tells of it."""

    folds: Sequence[HeldOut]
    metrics: dict[str, Any]
    """The content of the sweep's `metrics.json`."""


def write_ensemble(folder: Path, record: SweepRecord, ranking: Sequence[TrialResult]) -> SweepEnsemble:
    """Choose the ensemble of a sweep on out-of-fold predictions, and write its `best.ckpt` and `metrics.json`."""
    assembler = _Assembler(folder, record, _list_candidates(ranking))
    mix = choose_mix(len(assembler.trials), assembler.make_judge())
    model, folds = assembler.assemble(mix)
    tuned = {
        each.name: each.tune(chain.from_iterable(predict_for_tuning(fold, each.name) for fold in folds))
        for each in select_threshold_users(model.evaluators.values())
        if each.tuned_statistics and each.name not in model.config.train.tuned
    }
    model, folds = assembler.assemble(mix, tuned)
    held_out = {"validation": _evaluate_folds(model, folds)}
    if model.config.data.test:
        held_out["test"] = model.evaluation(model.read_labelled_split(None, Tally()), "report")
    scores = {name: each.scores for name, each in held_out.items()}
    named = {OUT_OF_FOLD if name == "validation" else name: each for name, each in scores.items()}
    summary = summarise(model.encoding, assembler.whole.splits["train"], folds, named)
    replace(model.checkpoint, summary=summary).write(folder / folders.BEST)
    metrics = scores | {
        "baseline": {name: each.baseline for name, each in held_out.items()},
        "tuning": describe_tunings(
            model.evaluators.values(), held_out["test"].results if "test" in held_out else {}
        ),
        "networks": len(model.members),
        "mix": {f"trial_{assembler.trials[index].number}": share for index, share in mix.items()},
    }
    atomic.write(folder / folders.METRICS, json.dumps(metrics, indent=2, ensure_ascii=False) + "\n")
    return SweepEnsemble([HeldOut(model, each) for each in folds], metrics)


def _list_candidates(ranking: Sequence[TrialResult]) -> list[Trial]:
    """List the best trials that read the same rows in the same way as the winner."""

    def describe_reading(trial: Trial) -> object:
        return trial.config and trial.config["data"] | dict.fromkeys(KEPT_APART)

    trials = [each.trial for each in ranking if each.is_ranked]
    return [each for each in trials if describe_reading(each) == describe_reading(trials[0])][
        :MOST_CANDIDATES
    ]


class _Predicted(NamedTuple):
    values: Array
    losses: Array


def _collect(folds: Sequence[Predictor]) -> dict[str, _Predicted]:
    """Give each target's predictions for the rows of all the folds, one fold after another."""
    chunks, reader = [chunk for fold in folds for chunk in fold.chunks()], folds[0]
    return {
        name: _Predicted(
            np.concatenate([reader.values(each, name) for each in chunks]),
            np.concatenate([reader.losses(each, name) for each in chunks]),
        )
        for name in reader.evaluators
    }


def _join_folds(model: Model, folds: Sequence[Predictor]) -> Predictor:
    """Make the model's predictor of the rows of all the folds, in order to score what the folds predict for them."""
    rows = np.concatenate([each.sampler.indices for each in folds])
    return model.predictor(Split(folds[0].sampler.split.samples, rows))


def _evaluate_folds(model: Model, folds: Sequence[Predictor]) -> Evaluation:
    evaluation = Evaluation(_join_folds(model, folds), own=load_own_metrics(model.config.train))
    for chunk in chain.from_iterable(each.chunks() for each in folds):
        evaluation.add(chunk)
    return evaluation


class _Assembler:
    """Puts the runs of some trials together into ensembles."""

    def __init__(self, folder: Path, record: SweepRecord, trials: Sequence[Trial]) -> None:
        self.record = record
        self.trials = trials
        self.runs = [
            _FoldRun(
                index,
                config["data"]["split"]["fold"],
                Checkpoint.read(folders.checkpoint_path(folder / path)),
            )
            for index, trial in enumerate(trials)
            for path, config in record.list_runs(trial).items()
        ]
        first = list(record.list_runs(trials[0]).values())[: record.settings.folds]
        self.data = DataConfig.parse(hold_nothing_out(first[0]["data"]))
        self.untested = self.data.model_copy(update={"test": None})
        self.whole = load_cached(self.untested, first[0]["train"]["init_from"])
        self.held_out: list[Indices] = [
            load_dataset(DataConfig.parse(config["data"] | {"test": None}), run.checkpoint.encoding)
            .splits["validation"]
            .rows
            for config, run in zip(first, self.runs, strict=False)
        ]
        encoding = self.whole.encoding.model_copy(update={"members": _list_encodings(self.runs)})
        self.encodings = encoding.members
        self.samples = load_dataset(self.untested, encoding).splits["train"].samples

    def assemble(
        self, mix: Mapping[int, float], tuned: Mapping[str, Mapping[str, Array]] | None = None
    ) -> tuple[Model, list[Predictor]]:
        """Make the model of a mix of trials, and for each fold the predictor of the rows that it held out."""
        runs = [run for trial in mix for run in self.runs if run.trial == trial]
        encodings, lead = _list_encodings(runs), runs[0].checkpoint
        members = [
            StoredMember(
                own.config.network,
                encodings.index(own.encoding),
                own.weights,
                mix[trial] * len(mix) / len(runs),
            )
            for trial, _, own in runs
        ]
        chosen = {
            name: {key: each.tolist() for key, each in own.items()} for name, own in (tuned or {}).items()
        }
        checkpoint = replace(
            lead,
            config=lead.config.model_copy(update={"data": self.data}),
            data_digest=self.whole.digest,
            summary=None,
            ensemble=StoredEnsemble(
                self.whole.encoding.model_copy(update={"members": encodings}), members, chosen
            ),
        )
        model = Model(checkpoint, adapt_for_inference(checkpoint.config, []))
        assert model.ensemble is not None
        samples = replace(
            self.samples, members=[self.samples.members[self.encodings.index(each)] for each in encodings]
        )
        return model, [
            model.ensemble.predictor(
                Split(samples, rows), [at for at, run in enumerate(runs) if run.fold == fold]
            )
            for fold, rows in enumerate(self.held_out)
        ]

    def make_judge(self) -> Callable[[Mapping[int, float]], float]:
        """Make the function that scores a mix on the out-of-fold predictions, for which lower is better."""
        predicted = [_collect(self.assemble({trial: 1.0})[1]) for trial in range(len(self.trials))]
        model, folds = self.assemble({0: 1.0})
        predictor = _join_folds(model, folds)
        samples, own = (
            predictor.sampler.take(predictor.sampler.indices, ()),
            load_own_metrics(model.config.train),
        )
        monitor = self._choose_monitor(predictor)

        def judge(mix: Mapping[int, float]) -> float:
            evaluation = Evaluation(predictor, own=own)
            for name, result in evaluation.results.items():
                result.metrics = [each for each in result.metrics if each.name == monitor.metric]
                shares = list(mix.values())
                values = np.average([predicted[trial][name].values for trial in mix], 0, shares)
                losses = np.average([predicted[trial][name].losses for trial in mix], 0, shares)
                batch = pair_with_truth(
                    result.evaluator, samples, values, predictor.actual(samples, name), losses
                )
                result.add(batch, get_sample_weights(samples))
            return monitor.to_sort_key(monitor.compute(evaluation.scores))

        return judge

    def _choose_monitor(self, predictor: Predictor) -> Monitor:
        record = self.record
        target = record.monitor.target or next(iter(predictor.evaluators))
        if record.settings.objective or SMOOTH_OBJECTIVE not in list_metric_names(
            predictor.evaluators[target].task
        ):
            return record.monitor
        return Monitor(f"{target}.{SMOOTH_OBJECTIVE}")


def _list_encodings(runs: Sequence[_FoldRun]) -> list[Encoding]:
    distinct: list[Encoding] = []
    for run in runs:
        if run.checkpoint.encoding not in distinct:
            distinct.append(run.checkpoint.encoding)
    return distinct
