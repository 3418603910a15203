"""The commands that start and continue a run or a sweep."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from layers.errors import InputError, Mistakes
from trainer.cli.arguments import find_run_file_and_overrides
from trainer.cli.inspection import asks_to_inspect, show_composition
from trainer.config.composition import Composer, Composition
from trainer.config.overrides import Override, parse_overrides
from trainer.config.run import SweepConfig
from trainer.sweeps.planning import Planner, keep_valid
from trainer.training.ranks import Ranks

FOR_SWEEPS = ("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper")


def train(arguments: Namespace) -> None:
    """Start a run or a sweep. Each stage imports only what it needs, so mistakes are reported before slow imports."""
    path, words = find_run_file_and_overrides(arguments)
    composer, (overrides, mistakes) = Composer(path, arguments.config_dir), parse_overrides(words)
    if asks_to_inspect(arguments):
        if arguments.multirun:
            problem = f"{'--cfg' if arguments.cfg else '--info'} shows a single run"
            raise InputError(problem, fix="leave out -m, and give each key one value")
        show_composition(arguments, composer, words)
    elif arguments.multirun or composer.draft(overrides, Mistakes()).hydra.mode == "MULTIRUN":
        _train_sweep(Planner(path, words, arguments.config_dir), arguments.out, arguments.command_line)
    else:
        composition = composer.compose(overrides, mistakes)
        named = _choose_folder(arguments.out, composition.hydra.run_dir)
        unused = FOR_SWEEPS if named else (*FOR_SWEEPS, "hydra.sweep.dir")
        _reject_overrides(overrides, unused, "this only affects a sweep", "add -m, or remove it")
        _train_single_run(composition, named, path.stem if path else "run", arguments.command_line)


def _choose_folder(out: Path | None, setting: str) -> Path | None:
    return out or (Path(setting) if setting else None)


def _reject_overrides(overrides: Sequence[Override], keys: tuple[str, ...], problem: str, fix: str) -> None:
    """Reject a typed override of any of `keys`, which would have no effect on this command.

    Only the command line is checked, since a run file may hold settings for both a single run and a sweep.
    """
    if unused := [each for each in overrides if each.key.startswith(keys)]:
        raise InputError(problem, fix=fix, place=f"override {unused[0].text}")


def _train_sweep(planner: Planner, out: Path | None, command: Sequence[str]) -> None:
    named = _choose_folder(out, planner.draft.hydra.sweep_dir)
    if planner.draft.hydra.mode == "RUN":
        _reject_overrides(planner.fixed, ("hydra.mode",), "-m asks for a sweep", "leave out one of the two")
    if named is None:
        _reject_overrides(
            planner.fixed,
            ("hydra.run.dir",),
            "this only affects a single run",
            "use --out or `hydra.sweep.dir`",
        )

    from trainer.storage.outputs import list_data_files, require_outside_tables
    from trainer.storage.provenance import find_origin
    from trainer.sweeps.starting import start_sweep
    from trainer.terminal.console import Console

    if named:
        first = keep_valid([composition for _, composition in planner.first_trials])[0]
        require_outside_tables(named, list_data_files([first.config]))
    start_sweep(planner, named, Console(), find_origin(command, planner.composer.folder))


def _train_single_run(
    composition: Composition, named: Path | None, title: str, command: Sequence[str]
) -> None:
    from trainer.job.preparation import prepare
    from trainer.storage import folders
    from trainer.storage.outputs import list_data_files, require_outside_tables
    from trainer.storage.provenance import find_origin
    from trainer.terminal.console import Console
    from trainer.training.launch import start

    with composition.places.locate_mistakes():
        ranks, console, hydra = Ranks.detect(composition.config.train), Console(), composition.hydra
        if named and ranks.leads:
            folders.require_unused(named)
            require_outside_tables(named, list_data_files([composition.config]))
        job = prepare(composition)
        if (job.config.sweep != SweepConfig() or hydra.launcher or hydra.direction) and ranks.leads:
            console.show_notes(["this is a single run; add -m to carry out the `sweep` section"])
        folder = named or (folders.make_fresh_folder(title) if ranks.leads else Path())
        start(job, folder, console, ranks, find_origin(command, composition.folder))


def resume(arguments: Namespace) -> None:
    from trainer.storage import folders
    from trainer.terminal.console import Console

    folder = arguments.folder
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}", fix="name the folder of a run or a sweep")
    if folders.is_sweep(folder):
        from trainer.sweeps.resuming import resume_sweep

        resume_sweep(folder, arguments.overrides, Console())
    else:
        from trainer.training import launch

        launch.resume(folder, arguments.overrides, Console())
