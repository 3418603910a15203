"""`stackfit predict`: write a table of predictions from one model, or from the mean of several."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import polars as pl

from layers.errors import counted
from trainer.cli.arguments import parse_data_source, split_names, split_paths_and_overrides
from trainer.cli.prediction_folders import PredictionFolders
from trainer.data.tally import Tally
from trainer.readers.sources import require_files
from trainer.readers.tables.progress import ReadingListener, report_progress_to
from trainer.storage.description import describe
from trainer.storage.folders import BEST, checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.table_writer import require_table_suffix
from trainer.terminal.console import Console


def predict(arguments: Namespace) -> None:
    _, overrides = split_paths_and_overrides(arguments.words)
    words = [arguments.data, *(word for word in arguments.words if word not in overrides)]
    further_models = list(takewhile(_is_model, words[:-1]))
    paths = [checkpoint_path(Path(each)) for each in (arguments.model, *further_models)]
    words = words[len(further_models) :]
    source = words if len(words) > 1 else parse_data_source(words[0])
    future = parse_data_source(arguments.future) if arguments.future else None
    given = [source] if future is None else [source, future]
    for each in given:
        require_files(each)
    configs = [describe(each).config for each in paths]
    inputs = [*paths, *(file for each in given for file in list_data_files(configs, each))]
    require_unclaimed(arguments.out, inputs)
    require_table_suffix(arguments.out)
    require_replaceable(arguments.out, overwrite=arguments.overwrite)

    from trainer.inference.model import Model
    from trainer.inference.predicting import PredictionOptions
    from trainer.inference.several import order_for_averaging

    model, *others = order_for_averaging(
        [Model.open(each, overrides).with_beam(arguments.beam) for each in paths]
    )
    options = PredictionOptions(
        arguments.threshold, split_names(arguments.keep), arguments.layer, others, future
    )
    tally, errors, written = Tally(), Console(sys.stderr), 0
    folders = PredictionFolders(arguments.out, model.file_targets, inputs, overwrite=arguments.overwrite)

    def predict_chunks() -> Iterator[pl.DataFrame]:
        nonlocal written
        for chunk in model.predict_chunks(source, tally, options, keep_file=folders.keep):
            yield chunk
            written += len(chunk)
            del chunk

    # The one bar stands for reading too.
    with errors.show_progress("predicting", None, lambda: written), report_progress_to(ReadingListener()):
        guarded = folders.write(predict_chunks(), model.list_separators)
    errors.show_notes(tally.notes())
    if guarded:
        errors.show_notes(
            [f"{guarded:,} cells that a spreadsheet would run as formulas got a leading apostrophe"]
        )
    whose = f"as the mean of {len(paths)} models" if others else f"with {model.checkpoint.describe_weights()}"
    Console().say(f"Wrote {counted(written, 'prediction')} to {arguments.out}, {whose}.")
    for target, folder in folders.paths.items():
        Console().say(f"The files of `{target}` are in {folder}.")


def _is_model(word: str) -> bool:
    return word.endswith(".ckpt") or os.path.isfile(os.path.join(word, BEST))  # noqa: PTH113, PTH118 (a word may be too long)
