"""For each training row, the prediction of the winner's run that held it out: as a file, and to tune the refit on."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from layers.kinds.boundary.spec import scored_layers
from trainer.config.composition import Composition, for_inference
from trainer.config.run import RunConfig
from trainer.dataset.row_loader import RowLoader
from trainer.job.preparation import prepare
from trainer.storage import folders
from trainer.storage.table_writer import write_table
from trainer.sweeps.record import SweepRecord, Trial
from trainer.tasks.abilities import PredictsFiles
from trainer.tasks.base import evaluator_for

if TYPE_CHECKING:
    from trainer.inference.model import Model


def write_out_of_fold(folder: Path, record: SweepRecord, winner: Trial) -> bool:
    """Write `out_of_fold.csv`, or give False if the model's predictions are files."""
    tables = []
    for fold, model in enumerate(_fold_models(folder, record, winner)):
        if all(isinstance(each, PredictsFiles) for each in model.encoding.targets):
            return False
        table = model.scored_table(model.held_out_split(), model.config.data.sources()["train"])
        tables.append(table.with_columns(pl.lit(fold).alias("fold_" if "fold" in table else "fold")))
    whole = pl.concat(tables, how="diagonal_relaxed")  # a fold may have trained without a rare label
    is_by_row = isinstance(model.loader, RowLoader)
    write_table(
        folder / folders.OUT_OF_FOLD,
        [whole.sort(pl.first()) if is_by_row else whole],
        joiners=model.list_separators,
    )
    return True


def tune_refit(folder: Path, record: SweepRecord, winner: Trial, refit: RunConfig) -> dict[str, Any]:
    """The `train.tuned` of the refit, which holds no rows out on which to choose thresholds or widen intervals."""
    from layers.runtime.precompute import sweep
    from trainer.evaluation.tuning import tune_out_of_fold
    from trainer.inference.hardware import make_network
    from trainer.inference.predictor import InferenceBatches, Predictor

    job = prepare(Composition(refit))
    tasks = {
        name: layer.task for name, layer in scored_layers(job.graph).items() if name not in refit.train.tuned
    }
    names = [name for name, task in tasks.items() if evaluator_for(name, task).tuned_statistics]
    tuned: dict[str, Any] = dict(refit.train.tuned)
    if not names:
        return tuned
    network, split = (
        make_network(job.graph, for_inference(refit, []).train),
        job.dataset.sampler.for_statistics(),
    )
    heads = [Predictor(network, split).outputs[name].node.name for name in names]
    sweep(
        network, InferenceBatches(split, network.device), heads
    )  # their statistics say which class is the rarer
    for name in names:
        folds = ((each.network, each.held_out_split()) for each in _fold_models(folder, record, winner))
        chosen = tune_out_of_fold(Predictor(network, split).evaluators[name], folds)
        tuned[name] = {key: values.tolist() for key, values in chosen.items()}
    return tuned


def _fold_models(folder: Path, record: SweepRecord, winner: Trial) -> Iterator["Model"]:
    """The models of a trial's first seed. They read the data from where the sweep's record now has it."""
    from trainer.inference.model import Model
    from trainer.storage.checkpoint import Checkpoint

    for path, settings in list(record.runs(winner).items())[: record.settings.folds]:
        checkpoint = Checkpoint.read(folders.checkpoint_path(folder / path))
        config = for_inference(checkpoint.config, [])
        data = config.data.clone(train=settings["data"]["train"])
        yield Model(checkpoint, config.model_copy(update={"data": data}))
