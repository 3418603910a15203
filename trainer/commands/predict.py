import sys
from argparse import Namespace
from collections.abc import Iterator

import polars as pl

from trainer.commands.arguments import data_source, require_new_output
from trainer.data.sources import paths_of, require_files
from trainer.data.tally import Tally
from trainer.display.console import Console
from trainer.storage.folders import checkpoint_path
from trainer.storage.tables import require_table_suffix, write_table


def run(arguments: Namespace) -> None:
    path, source = checkpoint_path(arguments.model), data_source(arguments.data)
    require_files(source)
    require_table_suffix(arguments.out)

    from trainer.evaluation.model import Model

    model = Model.open(path, arguments.overrides)
    require_new_output(arguments.out, [path, *paths_of(source), *model.data_files])
    tally, errors, written = Tally(), Console(sys.stderr), 0

    def chunks() -> Iterator[pl.DataFrame]:
        nonlocal written
        for chunk in model.predict_chunks(source, tally):
            yield chunk
            written += len(chunk)

    with errors.progress_bar("predicting", None, lambda: written):
        guarded = write_table(arguments.out, chunks())
    errors.notes(tally.notes())
    if guarded:
        errors.notes([f"{guarded:,} cells that a spreadsheet would run as formulas got a leading apostrophe"])
    epoch = model.checkpoint.epoch
    Console().say(f"Wrote {written:,} predictions to {arguments.out}, with the weights of epoch {epoch}.")
