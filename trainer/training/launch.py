"""Starting or resuming a run: prepare its folder, import torch, and start this machine's other training processes."""

import math
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from layers.errors import InputError
from layers.user_code.permission import require_allowed
from layers.user_code.spec import list_targets
from trainer.config import yaml_text
from trainer.config.code_digests import describe_changes
from trainer.config.composition import Composition, revise_config
from trainer.config.run import RunConfig
from trainer.config.stamp import follow_stamp, make_stamp, read_stamped_version
from trainer.dataset.loading import load_dataset
from trainer.errors import RunError
from trainer.job import Job, build_graph
from trainer.job.preparation import prepare
from trainer.processes import Child
from trainer.storage import atomic, folders
from trainer.storage.description import describe, parse_stored
from trainer.storage.provenance import Origin, write_provenance
from trainer.storage.upgrade import VERSION, upgrade
from trainer.terminal.console import Console
from trainer.training.imports import import_torchmetrics
from trainer.training.progress import Progress
from trainer.training.ranks import Ranks

if TYPE_CHECKING:
    from trainer.storage.checkpoint import Checkpoint
    from trainer.training.callbacks import RunCallback

CHANGEABLE = (
    "train.epochs",
    "train.patience",
    "train.max_steps",
    "train.max_time",
    "train.threads",
    "train.accelerator",
    "train.devices",
    "train.num_nodes",
    "train.checkpoint_every",
    "train.keep_epochs",
    "train.log_every",
    "train.profiler",
    "train.trace_level",
    "train.track_gap_nans",
    "data.train",
    "data.validation",
    "data.test",
    "engine",
    "logger",
)
"""The settings that `stackfit resume` lets a user change."""


def start(job: Job, folder: Path, console: Console, ranks: Ranks, origin: Origin | None) -> list[str]:
    """Train in a new folder, and give a warning for each target on which the model does not beat its baseline.

    `origin` records how the run was started. It is `None` for a run in a temporary folder, which is not
    reported. The config is written before the slow imports, so that a run killed during them can be resumed.
    """
    if not ranks.leads:
        return carry_out(job, folder, console, ranks)
    with folders.working_in(folder):
        folders.require_unused(folder)
        write_config(job.config, folder)
        if origin is not None:
            write_provenance(folder, origin, job.config, job.dataset)
        try:
            return carry_out(job, folder, console, ranks, with_results=origin is not None)
        except InputError:  # found only once torch is there; the folder stays free for the corrected run
            (folder / folders.CONFIG).unlink()
            (folder / folders.PROVENANCE).unlink(missing_ok=True)
            raise


def write_config(config: RunConfig, folder: Path) -> None:
    settings = config.to_dict()
    atomic.write(folder / folders.CONFIG, make_stamp(VERSION, settings, folder) + yaml_text.dump(settings))


def _read_config(path: Path) -> RunConfig:
    settings = follow_stamp(yaml_text.load_file(path).values, path)
    stored = {"format_version": read_stamped_version(path), "config": settings}
    invalid = InputError(f"{path} was not written by a run", fix="train it with `stackfit train`")
    return parse_stored(RunConfig, upgrade(stored, path, invalid)["config"], path)


def resume(folder: Path, overrides: Sequence[str], console: Console) -> None:
    """Continue the run in `folder`. Overrides are stored at once, so that they outlast a kill before the next save."""
    config = _revise_stored_config(folder, overrides)
    require_allowed(list_targets(config.to_dict()))
    ranks = Ranks.detect(config.train)
    with folders.working_in(folder) if ranks.leads else nullcontext():
        job, last = reopen(folder, overrides)
        if ranks.leads:
            console.show_notes(describe_changes(last.code_digests, job.config.to_dict()) if last else [])
            if last is not None and job.config != last.config:
                replace(last, config=job.config).write(folder / folders.LAST)
            write_config(job.config, folder)
        carry_out(job, folder, console, ranks, last)


def _revise_stored_config(folder: Path, overrides: Sequence[str]) -> RunConfig:
    last, best, written = (folder / name for name in (folders.LAST, folders.BEST, folders.CONFIG))
    if last.exists():
        config = describe(last).config
    elif best.exists():
        fix = f"start a new run from its weights, with train.init_from={best}"
        raise InputError(f"{folder} has lost its {folders.LAST}, so it cannot go on", fix=fix)
    elif written.exists():
        config = _read_config(written)
    else:
        fix = "name the folder of a run, or start one with `stackfit train`"
        raise InputError(f"{folder} holds no run", fix=fix)
    return revise_config(config, overrides, CHANGEABLE)


def reopen(folder: Path, overrides: Sequence[str] = ()) -> tuple[Job, "Checkpoint | None"]:
    """Give the job in a run folder, and its last checkpoint if it has written one."""
    if not (folder / folders.LAST).exists():
        return prepare(Composition(_revise_stored_config(folder, overrides))), None

    from trainer.storage.checkpoint import Checkpoint

    last = Checkpoint.read(folder / folders.LAST)
    if last.training is None:
        raise InputError(f"{folder / folders.LAST} holds only weights", fix="use it as `train.init_from`")
    config = revise_config(last.config, overrides, CHANGEABLE)
    done = math.ceil(last.epoch / Progress(**last.training["progress"]).epochs_per_pass)
    if (config.train.epochs or 0) < done:
        raise InputError(f"the run has done {done} epochs already", fix="give `train.epochs` at least that")
    dataset = load_dataset(config.data, last.encoding)
    if dataset.digest != last.data_digest:
        fix = "bring back the data, or start a new run from these weights with `train.init_from`"
        raise InputError(f"the data has changed since the run began: {config.data.train}", fix=fix)
    return Job(config, dataset, build_graph(config, last.encoding)), last


def carry_out(
    job: Job,
    folder: Path,
    console: Console,
    ranks: Ranks,
    last: "Checkpoint | None" = None,
    callbacks: Sequence["RunCallback"] = (),
    *,
    with_results: bool = True,
) -> list[str]:
    """Train to the end, and give a warning for each target on which the model does not beat its baseline.

    The leader (rank 0) must hold the folder's lock. Given `last`, the run resumes from that checkpoint.
    """
    with _start_followers(job, folder, ranks, resumes=last is not None) as (children, port):
        import_torchmetrics()
        from trainer.training.run import Run

        run = Run(job, folder, console if ranks.leads else Console(quiet=True), ranks, port, last)
        try:
            for child in children:
                child.receive()
        except ChildProcessError as error:
            raise RunError(f"another rank could not start: {error}", "see its message above") from None
        return run.complete(callbacks, with_results=with_results)


@contextmanager
def _start_followers(
    job: Job, folder: Path, ranks: Ranks, resumes: bool
) -> Iterator[tuple[list[Child], int | None]]:
    """Start this node's other ranks, unless a launcher has. Yield them, and the port at which they meet."""
    others = [] if ranks.launcher else range(ranks.rank + 1, ranks.rank + ranks.per_node)
    port = _find_free_port() if others and ranks.nodes == 1 else None
    children = [Child("trainer.training.follower") for _ in others]
    try:
        for child, rank in zip(children, others, strict=True):
            own = asdict(replace(ranks, rank=rank, launcher="stackfit"))
            child.send(
                {
                    "config": job.config.to_dict(),
                    "folder": str(folder),
                    "ranks": own,
                    "port": port,
                    "resumes": resumes,
                }
            )
        yield children, port
    finally:
        for child in children:
            child.dismiss()
            child.wait()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
