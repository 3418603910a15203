"""A process that trains one run after another, keeping its imports and its data."""

import gc
import importlib
import signal
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from layers.errors import InputError
from layers.user_code.failures import explain_failure
from trainer.config.composition import Composition
from trainer.config.run import RunConfig
from trainer.errors import RunError, explain_memory_failures
from trainer.job.loading import load_cached
from trainer.job.preparation import prepare
from trainer.processes import serve
from trainer.storage import folders
from trainer.storage.provenance import read_origin, write_provenance
from trainer.sweeps.checks import to_one_line
from trainer.sweeps.record import Rivals, has_ended, record_failure
from trainer.terminal.console import Console
from trainer.training.imports import import_torchmetrics
from trainer.training.launch import carry_out, reopen, write_config
from trainer.training.ranks import Ranks


def train(message: dict[str, Any], reply: Callable[[Any], None]) -> None:
    """Handle one message from the sweep: train the run that it describes, and reply when that has ended."""
    train_run(message)
    reply("ended")
    gc.collect()  # Lightning's objects refer to each other, and would pile up


def train_run(message: dict[str, Any]) -> None:
    """Train or resume the run that `message` describes. An error is recorded in the run's folder, not raised."""
    folder = Path(message["folder"])
    with folders.working_in(folder, wait=True):  # the worker of a killed sweep may still be at it
        try:
            if not has_ended(folder):
                with explain_memory_failures():
                    _train(RunConfig.parse(message["config"]), folder, message["rivals"])
        except (InputError, RunError) as error:
            record_failure(folder, to_one_line(error))
        except Exception as error:  # whatever one trial does, the others go on
            with (folder / folders.LOG).open("a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
            setting = (explain_failure(error) or "").partition("\n")[0]
            record_failure(folder, f"{setting} {type(error).__name__}: {to_one_line(error):.300}".lstrip())


def _train(config: RunConfig, folder: Path, rivals: dict[str, Any] | None) -> None:
    if (folder / folders.LAST).exists():
        job, last = reopen(folder)
    else:
        write_config(config, folder)
        job, last = prepare(Composition(config), load_cached), None
        write_provenance(
            folder, read_origin(folders.find_sweep_around(folder) or folder), config, job.dataset
        )
    callbacks = []
    if rivals is not None:
        from trainer.sweeps.pruning import Pruner

        callbacks.append(Pruner(Rivals.parse(rivals), folder))
    carry_out(job, folder, Console(quiet=True), Ranks(per_node=config.train.devices), last, callbacks)


if __name__ == "__main__":
    import_torchmetrics()
    importlib.import_module("trainer.training.run")  # the slow import, paid while the parent still checks
    gc.freeze()  # so that collecting need not walk through all that was imported
    serve(train, on_dismissal=signal.SIGTERM)
