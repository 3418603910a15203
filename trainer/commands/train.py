"""The commands that start and continue a run or a sweep."""

from argparse import Namespace
from pathlib import Path

from layers.errors import InputError
from trainer.commands.arguments import run_file_and_overrides
from trainer.config import yaml_text
from trainer.config.composition import compose
from trainer.config.run import SweepConfig
from trainer.sweeps.planning import Planner
from trainer.training.ranks import Ranks


def train(arguments: Namespace) -> None:
    """Each stage imports what it needs, so that a mistake is reported before the slow imports after it."""
    path, overrides = run_file_and_overrides(arguments.words)
    if arguments.multirun and arguments.cfg:
        raise InputError("--cfg shows a single run", fix="leave out -m, and give each key one value")
    if arguments.multirun:
        planner = Planner(path, overrides)

        from trainer.display.console import Console
        from trainer.sweeps.sweeper import start_sweep

        start_sweep(planner, arguments.out, Console())
        return
    composition = compose(path, overrides)
    if arguments.cfg:
        print(yaml_text.dump(composition.config.to_dict()), end="")
        return

    from trainer.display.console import Console
    from trainer.job import prepare
    from trainer.storage import folders
    from trainer.training.launch import start

    with composition.places.blamed():
        ranks, console = Ranks.detect(composition.config.train), Console()
        named = arguments.out or (Path(composition.run_dir) if composition.run_dir else None)
        if named and ranks.leads:
            folders.require_unused(named)
        job = prepare(composition)
        if job.config.sweep != SweepConfig() and ranks.leads:
            console.notes(["this is a single run; add -m to carry out the `sweep` section"])
        folder = named or (folders.fresh_folder(path.stem if path else "run") if ranks.leads else Path())
        start(job, folder, console, ranks)


def resume(arguments: Namespace) -> None:
    from trainer.display.console import Console
    from trainer.storage import folders

    folder = arguments.folder
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}", fix="name the folder of a run or a sweep")
    if folders.is_sweep(folder):
        from trainer.sweeps.sweeper import resume_sweep

        resume_sweep(folder, arguments.overrides, Console())
    else:
        from trainer.training import launch

        launch.resume(folder, arguments.overrides, Console())
