"""`stackfit evaluate`: score one model, or compare several models or the best trials of a sweep."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.cli.arguments import parse_data_source, split_paths_and_overrides
from trainer.cli.prediction_folders import PredictionFolders
from trainer.config.composition import adapt_for_inference
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource
from trainer.readers.sources import require_files
from trainer.storage import folders
from trainer.storage.description import describe
from trainer.storage.history import read_ensemble_metrics
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.table_writer import require_table_suffix
from trainer.storage.written import record_output
from trainer.streams import print_json
from trainer.summaries.comparison import comparison_to_json, find_mismatches
from trainer.summaries.scores import tabulate_groups, tabulate_scores
from trainer.sweeps.display import show_seed_spread
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import list_best_models, read_ranking
from trainer.sweeps.summary import tabulate_ensemble
from trainer.terminal.console import Console
from trainer.terminal.summary import show_advice, show_comparison

DEFAULT_TOP = 5


def evaluate(arguments: Namespace) -> None:
    paths, overrides = split_paths_and_overrides(arguments.words)
    if not paths:
        raise InputError("a model is needed", fix="name a checkpoint, or the folder of a run or a sweep")
    if arguments.by or arguments.predictions or arguments.baselines:
        if len(paths) > 1 or arguments.top:
            problem = "--by, --predictions and --baselines take one model"
            raise InputError(problem, fix="name one checkpoint, or the folder of one run or sweep")
        if arguments.baselines and (arguments.by or arguments.predictions):
            raise InputError(
                "--baselines compares models", fix="use --by and --predictions in another command"
            )
        paths = [folders.checkpoint_path(path) if folders.is_sweep(path) else path for path in paths]
    sweeps = {path: SweepRecord.read(path) for path in paths if folders.is_sweep(path)}
    if arguments.top is not None and (arguments.top < 1 or not sweeps):
        raise InputError(
            "--top counts the best trials of a sweep", fix="give 1 or more, and a sweep's folder"
        )
    top = arguments.top or DEFAULT_TOP
    models = [
        model
        for path in paths
        for model in (list_best_models(path, sweeps[path])[:top] if path in sweeps else [path])
    ]
    checkpoints = list(map(folders.checkpoint_path, models))
    configs = [adapt_for_inference(describe(path).config, overrides) for path in checkpoints]
    source = parse_data_source(arguments.data) if arguments.data else None
    if source is not None:
        require_files(source)
    if arguments.report:
        require_unclaimed(arguments.report, [*checkpoints, *list_data_files(configs, source)])
        require_replaceable(arguments.report, overwrite=arguments.overwrite)
    if arguments.predictions:
        require_unclaimed(arguments.predictions, [*checkpoints, *list_data_files(configs, source)])
        require_table_suffix(arguments.predictions)
        require_replaceable(arguments.predictions, overwrite=arguments.overwrite)
    with_folds = [path for path, record in sweeps.items() if record.settings.folds]
    if source is None and (untested := [path for path in with_folds if not sweeps[path].has_test_data]):
        if len(paths) > 1:
            problem = (
                f"the best model of {untested[0]} has trained on all its rows, and there is no test data"
            )
            raise InputError(problem, fix="name new data with --data, or evaluate that sweep alone")
        _show_cross_validation(paths[0], sweeps[paths[0]], top, arguments)
    elif len(models) > 1 or sweeps or arguments.baselines:
        notes = [
            f"in {path}, a model from `fold_0` has trained on fewer rows than the best model"
            for path in with_folds
        ]
        _compare(models, configs, source, notes if len(models) > 1 else [], arguments)
        if source is None and not arguments.json:
            for path, record in sweeps.items():
                show_seed_spread(Console(), record, read_ranking(path, record)[0])
    else:
        _score(models[0], configs[0], source, arguments)


def _show_cross_validation(folder: Path, record: SweepRecord, top: int, arguments: Namespace) -> None:
    """Print the stored cross-validated scores of a sweep's `top` trials.

    This is for a sweep with folds and no test data. Its final model trained on every row, so none is left to score it
    on.
    """
    from trainer.report.writing import write_page
    from trainer.sweeps.page import build_sweep_page

    results, console = read_ranking(folder, record), Console()
    if arguments.report:
        write_page(arguments.report, build_sweep_page(record, results))
        record_output(arguments.report)
    finished = [each for each in results if each.is_ranked][:top]
    scores = {str(folder / f"trial_{each.trial.number}"): each.mean_scores for each in finished}
    if arguments.json:
        folds = record.settings.folds
        print_json(
            [
                {
                    "model": name,
                    "metrics": each,
                    "intervals": {target: {} for target in each},
                    "cross_validated": folds,
                }
                for name, each in scores.items()
            ]
        )
        return
    console.say(f"Cross-validated scores, each the mean over {record.settings.folds} folds' validation rows:")
    console.show_table(tabulate_scores("trial", scores))
    if record.settings.final == "ensemble" and (folder / folders.METRICS).exists():
        console.say("\nThe ensemble, on all those rows together:")
        console.show_table(tabulate_ensemble(read_ensemble_metrics(folder)))
    console.say(
        f"\nThe sweep's {folders.BEST} has trained on all those rows. To score it, name new data with --data."
    )
    if arguments.report:
        console.say(f"Wrote {arguments.report}.")


def _score(path: Path, config: RunConfig, source: AnySource | None, arguments: Namespace) -> None:
    from trainer.evaluation.groups import groups_to_json, score_groups
    from trainer.evaluation.stored import evaluate_stored
    from trainer.report.model import build_checkpoint_page
    from trainer.report.writing import write_page

    evaluated = evaluate_stored(path, config, source, arguments.beam)
    model, evaluation, console = evaluated.model, evaluated.evaluation, Console()
    groups = score_groups(arguments.by, model, source, evaluation) if arguments.by else {}
    Console(sys.stderr).show_notes(evaluated.notes)
    if arguments.predictions:
        outputs = PredictionFolders(
            arguments.predictions,
            model.file_targets,
            list_data_files([config], source),
            overwrite=arguments.overwrite,
        )

        def make_tables() -> Iterator[pl.DataFrame]:
            yield model.scored_table(evaluation.predictor, model.scored_source(source), outputs.keep)

        outputs.write(make_tables(), model.list_separators)
    if arguments.report:
        write_page(arguments.report, build_checkpoint_page(evaluated, arguments.by, groups))
        record_output(arguments.report)
    if arguments.json:
        print_json(groups_to_json(arguments.by, evaluation.scores, groups) if groups else evaluation.scores)
        return
    sampler = evaluation.predictor.sampler
    console.say(f"{model.checkpoint.describe_weights().capitalize()}, on {len(sampler):,} {sampler.noun}:")
    name = arguments.data or evaluated.data
    console.show_table(tabulate_scores("data", {name: evaluation.scores}, {name: evaluation.baseline}))
    show_advice(console, evaluation.results.values(), f"these {sampler.noun}")
    if groups:
        console.say()
        console.show_table(tabulate_groups(arguments.by, groups, sampler.noun))
    for written in filter(None, [arguments.predictions, arguments.report]):
        console.say(f"Wrote {written}.")


def _compare(
    paths: Sequence[Path],
    configs: Sequence[RunConfig],
    source: AnySource | None,
    notes: list[str],
    arguments: Namespace,
) -> None:
    from trainer.evaluation.comparison import ComparedModel, compare
    from trainer.evaluation.stored import evaluate_stored
    from trainer.report.comparison import build_comparison_page
    from trainer.report.writing import write_page

    models: list[ComparedModel] = []
    for path, config in zip(paths, configs, strict=True):
        evaluated = evaluate_stored(path, config, source, arguments.beam)
        models.append(evaluated.for_comparison())
        if arguments.baselines:
            from trainer.evaluation.baselines import score_peers

            models += score_peers(evaluated)
        notes += [note for note in evaluated.notes if note not in notes]
    comparisons, console = compare(models), Console()
    notes += find_mismatches(models, comparisons)
    Console(sys.stderr).show_notes(notes)
    if arguments.report:
        write_page(arguments.report, build_comparison_page(models, comparisons, notes))
        record_output(arguments.report)
    if arguments.json:
        print_json(comparison_to_json(models, comparisons))
        return
    show_comparison(console, models, comparisons)
    if arguments.report:
        console.say(f"Wrote {arguments.report}.")
