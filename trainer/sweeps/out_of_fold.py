"""`out_of_fold.csv`: for each training row, the prediction of the winner's run that held it out."""

from pathlib import Path

import polars as pl

from trainer.storage import folders
from trainer.storage.tables import write_table
from trainer.sweeps.record import SweepRecord, Trial


def write_out_of_fold(folder: Path, record: SweepRecord, winner: Trial) -> bool:
    """From the folds of its first seed. False if the model's predictions are files."""
    from trainer.evaluation.model import Model

    tables = []
    for fold, path in enumerate(list(record.runs(winner))[: record.settings.folds]):
        model = Model.open(folder / path)
        if all(each.predicts_files for each in model.encoding.targets):
            return False
        table = model.scored_table(model.held_out_split(), model.config.data.sources()["train"])
        tables.append(table.with_columns(pl.lit(fold).alias("fold_" if "fold" in table else "fold")))
    whole = pl.concat(tables, how="diagonal_relaxed")  # a fold may have trained without a rare label
    is_by_row = model.loader.has_sample_in_each_row
    write_table(
        folder / folders.OUT_OF_FOLD,
        [whole.sort(pl.first()) if is_by_row else whole],
        joiners=model.list_separators,
    )
    return True
