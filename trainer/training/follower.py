"""The program run by each extra training process on this machine. The process that the user ran starts them."""

import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainer.config.composition import Composition
from trainer.config.run import RunConfig
from trainer.dataset.loading import load_dataset
from trainer.errors import RunError
from trainer.job import Job, build_graph
from trainer.job.preparation import prepare
from trainer.processes import serve
from trainer.storage import folders
from trainer.storage.checkpoint import Checkpoint
from trainer.terminal.console import Console
from trainer.training.imports import import_torchmetrics
from trainer.training.ranks import Ranks


def follow(message: dict[str, Any], reply: Callable[[Any], None]) -> None:
    """Take part in the run that the leader's `message` describes, and `reply` once ready to train."""
    import_torchmetrics()
    from trainer.training.run import Run

    config, folder, last = RunConfig.parse(message["config"]), Path(message["folder"]), None
    if message["resumes"]:
        last = Checkpoint.read(folder / folders.LAST)
        job = Job(config, load_dataset(config.data, last.encoding), build_graph(config, last.encoding))
    else:
        job = prepare(Composition(config))
    run = Run(job, folder, Console(quiet=True), Ranks(**message["ranks"]), message["port"], last)
    reply("ready")
    with suppress(RunError):  # the leader reports it
        run.complete()


if __name__ == "__main__":
    # It has nothing to save, and may be waiting for a dead leader. On Windows every signal kills.
    serve(follow, on_dismissal=getattr(signal, "SIGKILL", signal.SIGTERM))
