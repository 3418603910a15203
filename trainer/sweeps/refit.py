"""The refit: the last run of a sweep with folds, which trains the winning trial on all the training rows."""

import statistics
from pathlib import Path
from typing import Any

from layers.kinds.boundary.spec import scored_layers
from trainer.config.composition import Composition, adapt_for_inference
from trainer.config.run import RunConfig
from trainer.job.preparation import prepare
from trainer.sweeps.out_of_fold import load_fold_models
from trainer.sweeps.record import SweepRecord, Trial, hold_nothing_out
from trainer.sweeps.results import TrialResult
from trainer.tasks.base import evaluator_for
from trainer.tasks.evaluator_abilities import list_tuned_statistics


def make_refit_config(record: SweepRecord, winner: TrialResult) -> dict[str, Any]:
    """Give the winner's config with no rows held out, and with the median of its runs' best epochs."""
    config = next(iter(record.list_runs(winner.trial).values()))
    epochs = round(statistics.median(run.best_epoch for run in winner.runs))
    return config | {"data": hold_nothing_out(config["data"]), "train": config["train"] | {"epochs": epochs}}


def tune_refit(folder: Path, record: SweepRecord, winner: Trial, refit: RunConfig) -> dict[str, Any]:
    """Choose the refit's thresholds and interval widths on the winner's out-of-fold predictions.

    The refit holds out no rows on which to choose them itself. The result is the value of its `train.tuned`.
    """
    from layers.runtime.precompute import sweep
    from trainer.evaluation.tuning import tune_out_of_fold
    from trainer.inference.hardware import make_network
    from trainer.inference.predictor import InferenceBatches, Predictor

    job = prepare(Composition(refit))
    tasks = {
        name: layer.task for name, layer in scored_layers(job.graph).items() if name not in refit.train.tuned
    }
    names = [name for name, task in tasks.items() if list_tuned_statistics(evaluator_for(name, task))]
    tuned: dict[str, Any] = dict(refit.train.tuned)
    if not names:
        return tuned
    network = make_network(job.graph, adapt_for_inference(refit, []).train)
    split = job.dataset.sampler.choose_statistics_samples()
    heads = [Predictor(network, split).outputs[name].node.name for name in names]
    # The statistics of the heads say which class is the rarer.
    sweep(network, InferenceBatches(split, network.device), heads)
    for name in names:
        folds = ((each.network, each.held_out_split()) for each in load_fold_models(folder, record, winner))
        chosen = tune_out_of_fold(Predictor(network, split).evaluators[name], folds)
        tuned[name] = {key: values.tolist() for key, values in chosen.items()}
    return tuned
