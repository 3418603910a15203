from argparse import Namespace

from layers.errors import InputError
from trainer.display.console import Console
from trainer.storage import folders
from trainer.training.launch import resume


def run(arguments: Namespace) -> None:
    folder = arguments.folder
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}", fix="name the folder of a run or a sweep")
    if (folder / folders.SWEEP).exists():
        from trainer.sweeps.sweeper import resume_sweep

        resume_sweep(folder, arguments.overrides, Console())
    else:
        resume(folder, arguments.overrides, Console())
