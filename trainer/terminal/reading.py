"""A progress bar for a table that is slow to read."""

import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from trainer.readers.tables.progress import ReadingListener

PATIENCE_SECONDS = 2.0


class ReadingBar(ReadingListener):
    """Shows the progress of reading on standard error, if that is a terminal, after `PATIENCE_SECONDS`."""

    def __init__(self) -> None:
        self._timer: threading.Timer | None = None
        self._shown = ExitStack()
        self._share = 0.0

    def start(self, source: str) -> None:
        self.stop()
        if sys.stderr.isatty():
            self._share = 0.0
            self._timer = threading.Timer(PATIENCE_SECONDS, self._show, [Path(source).name])
            self._timer.start()

    def advance(self, share: float) -> None:
        self._share = share

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
            self._shown.close()

    def _show(self, name: str) -> None:
        from trainer.terminal.console import Console  # rich would slow the start of every command

        bar = Console(sys.stderr).show_progress(f"reading {name}", 100, lambda: int(100 * self._share))
        self._shown.enter_context(bar)
