"""`train.log_every`: the loss and the learning rate of single optimizer steps."""

import os
from contextlib import suppress
from pathlib import Path

from trainer.errors import RunError
from trainer.figures.formatting import format_number
from trainer.storage import folders
from trainer.terminal.console import Console
from trainer.training.tracking import Tracker

HEADER = "step,loss,lr\n"


class StepLog:
    """Sends the figures of every `every`th step to `steps.csv`, the console and the loggers.

    A killed run resumes from before its last logged step. The file tells which steps it must not log again.
    """

    def __init__(self, every: int, total: int, folder: Path, console: Console, tracker: Tracker) -> None:
        self.every = every
        self.total = total
        self.path = folder / folders.STEPS
        self.console = console
        self.tracker = tracker
        self._last_logged = _recover_last_step(self.path)

    def add(self, step: int, loss: float, rate: float) -> None:
        """Log an optimizer step, counted from 1, if it is due."""
        if step % self.every or step <= self._last_logged:
            return
        try:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(f"{'' if file.tell() else HEADER}{step},{loss!r},{rate!r}\n")
        except OSError as error:
            fix = "free some space, then continue with `stackfit resume`"
            raise RunError(f"cannot write {self.path}: {error.strerror or error}", fix) from None
        self.tracker.log_step(step, {"train/step_loss": loss, "train/step_lr": rate})
        place = f"{step:>{len(str(self.total))}}/{self.total}"
        self.console.say(f"step {place} | loss {format_number(loss)} | lr {rate:.3g}", "dim")


def _recover_last_step(path: Path) -> int:
    """Give the last step in a `steps.csv`, or 0. A line that a crash left unfinished is cut off."""
    with suppress(OSError, ValueError, IndexError):
        content = path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]
        os.truncate(path, len(whole))
        return int(whole.splitlines()[-1].partition(b",")[0])
    return 0
