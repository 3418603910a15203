"""A terminal that shows users' text as text, and can copy what it shows to a log file."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import rich.console
import rich.progress
from rich.cells import cell_len

from trainer.figures.blocks import TextTable
from trainer.streams import escape_line, escape_text


class Console:
    """Prints text, tables and progress bars, with any control characters in the text escaped."""

    def __init__(self, stream: TextIO | None = None, *, quiet: bool = False) -> None:
        self._terminal = rich.console.Console(
            file=stream or sys.stdout, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._log: Path | None = None

    def say(self, text: str = "", style: str | None = None) -> None:
        self._terminal.print(escape_text(text), style=style)
        self.record(text)

    def record(self, text: str) -> None:
        """Write to the log file without printing. A full disk is ignored here, as saving a checkpoint reports it."""
        if self._log is not None:
            with suppress(OSError), self._log.open("a", encoding="utf-8", errors="backslashreplace") as log:
                print(escape_text(text), file=log)

    def show_notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.say(f"note: {escape_line(note)}", "yellow")

    def show_alerts(self, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            self.say(escape_line(sentence), "bold red")

    def show_table(self, table: TextTable) -> None:
        """Print a table's header and rows in aligned columns, never cutting a cell. The caller prints any title."""
        lines = [list(map(escape_line, line)) for line in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
            cells = [
                cell + gap if i < table.text_columns else gap + cell
                for i, (cell, gap) in enumerate(zip(line, gaps, strict=True))
            ]
            self.say("  ".join(cells).rstrip(), "bold" if line is lines[0] else None)

    @contextmanager
    def log_to(self, path: Path) -> Iterator[None]:
        """Within this block, append all that is printed to the file `path`, and also print the layers' traces."""
        handler, trace = _Forward(self), logging.getLogger("layers.trace")
        self._log, level = path, trace.level
        trace.addHandler(handler)
        trace.setLevel(logging.INFO)
        try:
            yield
        finally:
            self._log = None
            trace.removeHandler(handler)
            trace.setLevel(level)

    @contextmanager
    def show_progress(self, title: str, total: int | None, done: Callable[[], int]) -> Iterator[None]:
        """Show a progress bar during this block, if the output is a terminal.

        The bar calls `done` for the count whenever it redraws, so the work itself need not report anything.
        """
        if not self._terminal.is_terminal or self._terminal.quiet:
            yield
            return
        with _PollingBar(self._terminal, done) as bar:
            bar.add_task(title, total=total, completed=done())
            yield


class _PollingBar(rich.progress.Progress):
    def __init__(self, terminal: rich.console.Console, done: Callable[[], int]) -> None:
        self._done = done
        columns = "{task.description}", rich.progress.BarColumn(), rich.progress.MofNCompleteColumn()
        super().__init__(
            *columns,
            rich.progress.TimeRemainingColumn(),
            console=terminal,
            transient=True,
            refresh_per_second=4,
        )

    def get_renderables(self) -> Iterable[rich.console.RenderableType]:
        for task in self.task_ids:
            self.update(task, completed=self._done())
        return super().get_renderables()


class _Forward(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        self.console.say(record.getMessage(), "dim")
