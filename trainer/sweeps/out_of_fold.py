"""Out-of-fold predictions: each training row as predicted by the winning trial's run that held the row out."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trainer.config.composition import adapt_for_inference
from trainer.dataset.row_loader import RowLoader
from trainer.storage import folders
from trainer.storage.table_writer import write_table
from trainer.sweeps.record import SweepRecord, Trial
from trainer.tasks.abilities import PredictsFiles

if TYPE_CHECKING:
    from trainer.inference.model import Model


def write_out_of_fold(folder: Path, record: SweepRecord, winner: Trial) -> bool:
    """Write `out_of_fold.csv` and give True. Give False, and write nothing, if every prediction is a file."""
    tables = []
    for fold, model in enumerate(load_fold_models(folder, record, winner)):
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


def load_fold_models(folder: Path, record: SweepRecord, winner: Trial) -> Iterator["Model"]:
    """Open the model of each fold of a trial's first seed, set to read the data where the record now has it."""
    from trainer.inference.model import Model
    from trainer.storage.checkpoint import Checkpoint

    for path, settings in list(record.list_runs(winner).items())[: record.settings.folds]:
        checkpoint = Checkpoint.read(folders.checkpoint_path(folder / path))
        config = adapt_for_inference(checkpoint.config, [])
        data = config.data.clone(train=settings["data"]["train"])
        yield Model(checkpoint, config.model_copy(update={"data": data}))
