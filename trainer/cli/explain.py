"""`stackfit explain`: write what each column adds to each prediction, as a table or as a page."""

import sys
from argparse import Namespace
from collections.abc import Iterator

import polars as pl

from layers.errors import InputError, counted
from trainer.cli.arguments import parse_data_source
from trainer.data.tally import Tally
from trainer.readers.sources import require_files
from trainer.readers.tables.progress import ReadingListener, report_progress_to
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.table_writer import require_table_suffix, write_table
from trainer.storage.written import record_output
from trainer.terminal.console import Console

ROWS_ON_PAGE, MOST_ROWS_ON_PAGE = 20, 1000


def explain(arguments: Namespace) -> None:
    path, source, out = checkpoint_path(arguments.model), parse_data_source(arguments.data), arguments.out
    is_page, most = out.suffix.lower() == ".html", arguments.rows
    if most is not None and (most < 1 or (is_page and most > MOST_ROWS_ON_PAGE)):
        fix = f"give 1 or more, and for a page at most {MOST_ROWS_ON_PAGE:,}"
        raise InputError(f"{most:,} rows cannot be explained", fix=fix, place="--rows")
    require_files(source)
    require_unclaimed(out, [path, *list_data_files([describe(path).config], source)])
    require_table_suffix(out, ".html")
    require_replaceable(out, overwrite=arguments.overwrite)

    from trainer.explanation.explainer import Explainer
    from trainer.explanation.page import build_explanation_page, draw_rows
    from trainer.inference.model import Model
    from trainer.report.writing import write_page

    explainer = Explainer(Model.open(path, arguments.overrides), arguments.target, arguments.label)
    tally, errors, done = Tally(), Console(sys.stderr), 0
    explanations = explainer.explain_source(source, tally, most or (ROWS_ON_PAGE if is_page else None))

    def make_tables() -> Iterator[pl.DataFrame]:
        nonlocal done
        for each in explanations:
            yield explainer.tabulate(each)
            done += len(each.rows)

    with errors.show_progress("explaining", most, lambda: done), report_progress_to(ReadingListener()):
        if is_page:
            sections = []
            for section in (
                section for each in explanations for section in draw_rows(explainer, each, done + 1)
            ):
                sections.append(section)
                done += 1
            write_page(out, build_explanation_page(explainer, sections, tally.notes()))
        else:
            write_table(out, make_tables())
    record_output(out)
    errors.show_notes(tally.notes())
    evaluator, aspect = explainer.evaluator, explainer.aspect
    subject = "probability of each row's own class" if aspect is None else evaluator.describe_aspect(aspect)
    Console().say(f"Wrote {counted(done, 'explanation')} of the {subject} to {out}.")
