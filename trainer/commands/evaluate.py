import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from layers.errors import InputError
from trainer.commands.arguments import data_source, paths_and_overrides, require_new_output
from trainer.config.composition import for_inference
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource
from trainer.data.sources import paths_of, require_files
from trainer.display.console import Console
from trainer.display.summary import show_scores
from trainer.storage import folders
from trainer.storage.description import describe
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import ranked, trial_result

DEFAULT_TOP = 5


def run(arguments: Namespace) -> None:
    paths, overrides = paths_and_overrides(arguments.words)
    if not paths:
        raise InputError("a model is needed", fix="name a checkpoint, or the folder of a run or a sweep")
    has_sweep = any(map(_is_sweep, paths))
    if arguments.top is not None and (arguments.top < 1 or not has_sweep):
        raise InputError(
            "--top counts the best trials of a sweep", fix="give 1 or more, and a sweep's folder"
        )
    top = arguments.top or DEFAULT_TOP
    models = [model for path in paths for model in (_best_trials(path, top) if _is_sweep(path) else [path])]
    configs = [for_inference(describe(folders.checkpoint_path(each)).config, overrides) for each in models]
    source = data_source(arguments.data) if arguments.data else None
    if source is not None:
        require_files(source)
    if arguments.report:
        inputs = chain(arguments.plugin, _inputs([*paths, *models], configs, source))
        require_new_output(arguments.report, inputs)
    if len(models) > 1 or has_sweep:
        _compare(models, configs, source, arguments)
    else:
        _score(models[0], configs[0], source, arguments)


def _is_sweep(path: Path) -> bool:
    return (path / folders.SWEEP).is_file()


def _best_trials(folder: Path, count: int) -> list[Path]:
    """A trial stands for its best seed or, since only like folds share their rows, for its first fold."""
    record = SweepRecord.read(folder)
    standings = ranked((trial_result(folder, record, trial) for trial in record.trials), record)
    runs = [[outcome.path for outcome in each.runs] for each in standings if each.is_ranked]
    if not runs:
        fix = f"see {folders.TRIALS} there, or continue with `stackfit resume {folders.quoted(folder)}`"
        raise InputError(f"no trial in {folder} has finished", fix=fix)
    return [folder / (min(paths) if record.settings.folds else paths[0]) for paths in runs[:count]]


def _inputs(models: Sequence[Path], configs: Sequence[RunConfig], source: AnySource | None) -> Iterator[Path]:
    for model in models:
        folder = model if model.is_dir() else model.parent
        yield from (model, *(folder / name for name in folders.OWN_FILES if name != folders.REPORT))
    sources = [each for config in configs for each in config.data.sources().values()]
    for path in {path for each in [*sources, source] if each for path in paths_of(each)}:
        yield from path.rglob("*") if path.is_dir() else [path]


def _score(path: Path, config: RunConfig, source: AnySource | None, arguments: Namespace) -> None:
    from trainer.evaluation.examination import examine
    from trainer.report.model import checkpoint_page
    from trainer.report.writing import write_page

    examined = examine(path, config, source)
    scores, console = examined.assessment.scores, Console()
    Console(sys.stderr).notes(examined.notes)
    if arguments.report:
        write_page(arguments.report, checkpoint_page(examined))
    if arguments.json:
        print(json.dumps(scores, ensure_ascii=False))
        return
    console.say(f"The weights of epoch {examined.epoch}, on {len(examined.assessment.split):,} rows:")
    show_scores(console, "data", {arguments.data or examined.data: scores})
    if arguments.report:
        console.say(f"Wrote {arguments.report}.")


def _compare(
    paths: Sequence[Path], configs: Sequence[RunConfig], source: AnySource | None, arguments: Namespace
) -> None:
    from trainer.display import comparison as display
    from trainer.evaluation.examination import examine
    from trainer.report.comparison import comparison_page
    from trainer.report.writing import write_page
    from trainer.scores.comparison import compare

    entrants, notes = [], []
    for path, config in zip(paths, configs, strict=True):
        examined = examine(path, config, source)
        entrants.append(examined.entrant())
        notes += [note for note in examined.notes if note not in notes]
    rankings, console = compare(entrants), Console()
    notes += display.rows_warning(entrants)
    Console(sys.stderr).notes(notes)
    if arguments.report:
        write_page(arguments.report, comparison_page(entrants, rankings, notes))
    if arguments.json:
        print(json.dumps(display.comparison_json(entrants, rankings), ensure_ascii=False))
        return
    display.show_comparison(console, entrants, rankings)
    if arguments.report:
        console.say(f"Wrote {arguments.report}.")
