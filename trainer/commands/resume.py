from argparse import Namespace
from contextlib import nullcontext

from layers.errors import InputError
from trainer.display.console import Console
from trainer.storage import folders
from trainer.training.launch import carry_out, reopen, write_config
from trainer.training.ranks import Ranks, is_follower


def run(arguments: Namespace) -> None:
    folder = arguments.folder
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}", fix="name the folder of a run or a sweep")
    if (folder / folders.SWEEP).exists():
        from trainer.sweeps.sweep import resume_sweep

        resume_sweep(folder, arguments.overrides, Console())
        return
    with nullcontext() if is_follower() else folders.working_in(folder):
        job, last = reopen(folder, arguments.overrides)
        ranks = Ranks.detect(job.config.train)
        if ranks.leads:
            write_config(job.config, folder)
        carry_out(job, folder, Console(), ranks, last)
