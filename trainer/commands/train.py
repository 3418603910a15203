from argparse import Namespace
from pathlib import Path

from trainer.commands.arguments import run_file_and_overrides
from trainer.config import yaml_text
from trainer.config.composition import compose


def run(arguments: Namespace) -> None:
    """Each stage imports what it needs, so that a mistake is reported before the slow imports after it."""
    path, overrides = run_file_and_overrides(arguments.words)
    composition = compose(path, overrides)
    if arguments.cfg:
        print(yaml_text.dump(composition.config.to_dict()), end="")
        return

    from trainer.display.console import Console
    from trainer.job import prepare
    from trainer.storage import folders

    named = arguments.out or (Path(composition.run_dir) if composition.run_dir else None)
    if named:
        folders.require_unused(named)
    job = prepare(composition)

    from trainer.hardware import make_network
    from trainer.training.run import Run

    with composition.places.blamed():
        network = make_network(job.graph, job.config.train)
    folder, console = named or folders.fresh_folder(path.stem if path else "run"), Console()
    with folders.working_in(folder):
        folders.require_unused(folder)
        Run(job, network, folder, console).complete()
