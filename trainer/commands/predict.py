import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

import polars as pl

from layers.errors import counted
from trainer.commands.arguments import data_source, paths_and_overrides
from trainer.commands.outputs import data_files, require_replaceable, require_unclaimed
from trainer.commands.prediction_folders import PredictionFolders
from trainer.data.sources import require_files
from trainer.data.tally import Tally
from trainer.display.console import Console
from trainer.storage.description import describe
from trainer.storage.folders import BEST, checkpoint_path
from trainer.storage.tables import first_rows, require_table_suffix, write_table
from trainer.tables.progress import ReadingListener, listening

ROWS_COMPARED = 1000
MEASURED_DIGITS = 10
"""People and instruments record fewer significant digits than this, and a network's answers have more."""


def predict(arguments: Namespace) -> None:
    _, overrides = paths_and_overrides(arguments.words)
    words = [arguments.data, *(word for word in arguments.words if word not in overrides)]
    further_models = list(takewhile(_is_model, words[:-1]))
    paths = [checkpoint_path(Path(each)) for each in (arguments.model, *further_models)]
    words = words[len(further_models) :]
    source = words if len(words) > 1 else data_source(words[0])
    require_files(source)
    require_unclaimed(arguments.out, [*paths, *data_files([describe(each).config for each in paths], source)])
    require_table_suffix(arguments.out)

    from trainer.evaluation.model import Model
    from trainer.evaluation.predicting import PredictionOptions

    model, *others = (Model.open(each, overrides) for each in paths)
    keep = list(
        dict.fromkeys(name.strip() for names in arguments.keep for name in names.split(",") if name.strip())
    )
    options = PredictionOptions(arguments.threshold, keep, arguments.layer, others)
    tally, errors, written = Tally(), Console(sys.stderr), 0
    folders = PredictionFolders(
        arguments.out, [each.name for each in model.encoding.targets if each.predicts_files]
    )

    def chunks() -> Iterator[pl.DataFrame]:
        nonlocal written
        for chunk in model.predict_chunks(source, tally, options, keep_file=folders.keep):
            if not written:
                require_replaceable(
                    arguments.out, "predictions", partial(_holds_predictions, new=chunk, folders=folders)
                )
            yield chunk
            written += len(chunk)

    # The one bar stands for reading too.
    with (
        errors.progress_bar("predicting", None, lambda: written),
        listening(ReadingListener()),
        folders.writing(),
    ):
        guarded = write_table(arguments.out, chunks(), joiners=model.list_separators)
    errors.notes(tally.notes())
    if guarded:
        errors.notes([f"{guarded:,} cells that a spreadsheet would run as formulas got a leading apostrophe"])
    whose = (
        f"as the mean of {len(paths)} models"
        if others
        else f"with the weights of epoch {model.checkpoint.epoch}"
    )
    Console().say(f"Wrote {counted(written, 'prediction')} to {arguments.out}, {whose}.")
    for target, folder in folders.paths.items():
        Console().say(f"The files of `{target}` are in {folder}.")


def _is_model(word: str) -> bool:
    return word.endswith(".ckpt") or os.path.isfile(os.path.join(word, BEST))  # noqa: PTH113, PTH118 (a word may be too long)


def _holds_predictions(path: Path, new: pl.DataFrame, folders: PredictionFolders) -> bool:
    """Whether a table has nothing but an id and answers, of this model or of another. `new` is about to be written.

    A file of true values may have the very columns of predictions, but it does not have their digits.
    """
    try:
        old = first_rows(path, ROWS_COMPARED)
    except pl.exceptions.PolarsError:
        return False
    if not folders.hold_files_of(old):
        return False
    computed = _computed_columns(old)
    if not computed:
        return old.columns == new.columns and not _computed_columns(new.head(ROWS_COMPARED))
    classified = {
        target for target in old.columns if any(name.startswith(f"{target}_p_") for name in computed)
    }
    probabilities = {name for name in old.columns for target in classified if name.startswith(f"{target}_p_")}
    unexplained = set(old.columns) - {"id", *new.columns, *classified, *probabilities}
    if classified:
        return unexplained <= {old.columns[0]}
    is_one_number = set(old.columns) - {"id"} == computed and len(computed) == 1
    return is_one_number or not unexplained


def _computed_columns(table: pl.DataFrame) -> set[str]:
    names = set()
    for column in table:
        cells = column.explode() if isinstance(column.dtype, pl.List) else column
        if cells.dtype == pl.String:  # a text file holds a list as numbers with spaces between them
            cells = cells.str.split(" ").list.first().cast(pl.Float64, strict=False)
        if cells.dtype.is_float():
            fractions = cells.filter(cells.is_finite() & (cells != cells.round()))
            if any(value != float(f"{value:.{MEASURED_DIGITS}g}") for value in fractions):
                names.add(column.name)
    return names
