"""Rendering a report as an HTML file."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
from pydantic.alias_generators import to_snake

from trainer.figures.blocks import Page
from trainer.figures.formatting import shorten
from trainer.storage import atomic, folders


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trainer.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shorten": shorten, "kind": lambda block: to_snake(type(block).__name__)}
    return environment.get_template("page.html.jinja")


def write_page(path: Path, page: Page) -> None:
    atomic.write(path, _load_template().render(page=page).encode(errors="backslashreplace"), durable=False)


def add_report(folder: Path, make_page: Callable[[], Page]) -> list[str]:
    """Write `report.html` in the folder of a run or a sweep, and give any notes to print.

    A fault in the report must not cost the run's results, so it is not raised: it becomes a note, and its
    traceback is left in a file.
    """
    failure = folder / folders.REPORT_FAILURE
    try:
        write_page(folder / folders.REPORT, make_page())
        failure.unlink(missing_ok=True)
    except Exception as error:
        with suppress(OSError):  # one from before a resumption would describe other weights
            (folder / folders.REPORT).unlink()
        with suppress(OSError):
            failure.write_text(traceback.format_exc(), encoding="utf-8", errors="backslashreplace")
        return [f"{folders.REPORT} could not be made ({type(error).__name__}: {error}); see {failure}"]
    return []
