"""`stackfit drift`: compare new data with what a checkpoint keeps of its training data."""

import sys
from argparse import Namespace

from trainer.cli.arguments import parse_data_source, split_names
from trainer.readers.sources import require_files
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.written import record_output
from trainer.streams import print_json
from trainer.terminal.console import Console

COLUMNS_SHOWN = 10
"""How many columns are printed besides those that have shifted."""


def drift(arguments: Namespace) -> int:
    """Give the exit status 1 if a column or the predictions have shifted."""
    path, source, report = (
        checkpoint_path(arguments.model),
        parse_data_source(arguments.data),
        arguments.report,
    )
    require_files(source)
    if report:
        require_unclaimed(report, [path, *list_data_files([describe(path).config], source)])
        require_replaceable(report, overwrite=arguments.overwrite)

    from trainer.drift.detection import detect_drift
    from trainer.drift.page import build_drift_page, state_verdict, tabulate_shifts
    from trainer.inference.model import Model
    from trainer.report.writing import write_page

    found, console = (
        detect_drift(Model.open(path, arguments.overrides), source, split_names(arguments.ignore)),
        Console(),
    )
    Console(sys.stderr).show_notes(found.notes)
    if report:
        write_page(report, build_drift_page(found))
        record_output(report)
    if arguments.json:
        print_json(found.to_json())
    else:
        table = tabulate_shifts(found, len(found.shifted) + COLUMNS_SHOWN)
        console.show_table(table)
        console.say(f"{table.caption}\n\n{state_verdict(found)}")
        if report:
            console.say(f"Wrote {report}.")
    return int(found.is_flagged)
