"""Out-of-fold predictions: each training row as predicted by the winning trial's run that held the row out."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from trainer.config.composition import adapt_for_inference
from trainer.dataset.row_loader import RowLoader
from trainer.storage import folders
from trainer.storage.table_writer import write_table
from trainer.sweeps.record import SweepRecord, Trial
from trainer.tasks.abilities import PredictsFiles

if TYPE_CHECKING:
    from trainer.inference.model import Model
    from trainer.inference.predictor import Predictor
    from trainer.sweeps.suspects import Suspects


class HeldOut(NamedTuple):
    """The rows that one fold held out, as a predictor that did not learn from them, with the model that read them."""

    model: "Model"
    predictor: "Predictor"


def hold_out_folds(folder: Path, record: SweepRecord, winner: Trial) -> Iterator[HeldOut]:
    """Yield each fold of a trial, unless all its predictions are files."""
    for model in load_fold_models(folder, record, winner):
        if not all(isinstance(each, PredictsFiles) for each in model.encoding.targets):
            yield HeldOut(model, model.predictor(model.held_out_split()))


def write_out_of_fold(folder: Path, folds: Iterable[HeldOut]) -> "Suspects | None":
    """Write `out_of_fold.csv` and `suspects.csv`, as far as the targets allow. Give the suspects, if there are any."""
    from trainer.sweeps.suspects import Suspects

    tables, suspects = [], Suspects()
    for fold, (model, predictor) in enumerate(folds):
        table = model.scored_table(predictor, model.config.data.sources()["train"])
        tables.append(table.with_columns(pl.lit(fold).alias("fold_" if "fold" in table else "fold")))
        suspects.add(model, predictor)
    if not tables:
        return None
    whole = pl.concat(tables, how="diagonal_relaxed")  # a fold may have trained without a rare label
    ordered = whole.sort(pl.first()) if isinstance(model.loader, RowLoader) else whole
    write_table(folder / folders.OUT_OF_FOLD, [ordered], joiners=model.list_separators)
    if not suspects.tables:
        return None
    write_table(folder / folders.SUSPECTS, [suspects.rank()])
    return suspects


def load_fold_models(folder: Path, record: SweepRecord, winner: Trial) -> Iterator["Model"]:
    """Open the model of each fold of a trial's first seed, set to read the data where the record now has it."""
    from trainer.inference.model import Model
    from trainer.storage.checkpoint import Checkpoint

    for path, settings in list(record.list_runs(winner).items())[: record.settings.folds]:
        checkpoint = Checkpoint.read(folders.checkpoint_path(folder / path))
        config = adapt_for_inference(checkpoint.config, [])
        data = config.data.clone(train=settings["data"]["train"])
        yield Model(checkpoint, config.model_copy(update={"data": data}))
