"""The page about one model: at the end of its run, or later from its checkpoint."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from layers.runtime.network import Network
from trainer.config.run import RunConfig
from trainer.data.rows import Split
from trainer.dataset.encoding import Encoding
from trainer.dataset.summary import Summary
from trainer.evaluation.comparison import Estimate
from trainer.evaluation.groups import GroupScores
from trainer.evaluation.importance import Importance, measure_importance
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.stored import ModelEvaluation
from trainer.explanation.effects import draw_effects
from trainer.figures.blocks import Bar, Bars, Block, Page, Section, TextTable, Tile, Tiles
from trainer.figures.formatting import format_number
from trainer.inference.predictor import Predictor
from trainer.job import Job, build_graph
from trainer.report.learning import build_learning_section
from trainer.report.mistakes import draw_mistakes
from trainer.report.network import build_network_section
from trainer.storage import folders
from trainer.summaries.data import describe_splits, tabulate_fields
from trainer.summaries.scores import tabulate_groups, tabulate_targets
from trainer.tasks.evaluator_abilities import select_single_answers
from trainer.tasks.verdict import find_shortfalls

TRAINING_ROWS = 2000
BARS = 15
MANY_TARGETS = 3
TARGETS_IN_TITLE = TARGETS_WITH_EFFECTS = 4
RUN_BUDGET_SHARE = 0.2
"""The number of predictions that a run may spend on column importance, as a fraction of the samples it trained on.

Samples count once for each epoch. Predicting a sample costs at most a third as much as training on one.
"""
LEAST_BUDGET = 1000
CHECKPOINT_BUDGET = 100_000


class RunEnding(NamedTuple):
    """Where and how a run ended."""

    folder: Path
    best_epoch: int
    epochs: int
    shortfalls: Sequence[str]
    """The warnings that the model does not beat its baseline."""


class _Subject(NamedTuple):
    """The model that a report is about."""

    config: RunConfig
    encoding: Encoding
    summary: Summary | None
    make_predictor: Callable[[Split], Predictor]


def build_run_page(
    job: Job, network: Network, kept: Summary, held_out: Mapping[str, Evaluation], ending: RunEnding
) -> Page:
    """Build the report at the end of a run. `network` holds the best weights, and `held_out` its evaluations."""
    folder, best_epoch, epochs, shortfalls = ending
    dataset, notes = job.dataset, [*shortfalls, *job.notes()]
    name = next((name for name in ("test", "validation") if name in held_out), "training")
    if name in held_out:
        evaluation = held_out[name]
    else:
        evaluation = Evaluation.of(Predictor(network, dataset.splits["train"].draw(TRAINING_ROWS)), "report")
        notes.insert(0, "no rows were held out: these figures are from training rows, and flatter the model")
    scored = f"{len(evaluation.split):,} {name} {dataset.sampler.noun}"
    weights = (
        f"the weights of epoch {best_epoch} of {epochs}" if job.needs_training else "the published weights"
    )
    sentences = [f"Scored on {scored}, with {weights}", *describe_splits(dataset)]
    summary = " ".join(f"{sentence}." for sentence in sentences).replace("`", "")
    budget = max(int(RUN_BUDGET_SHARE * dataset.sampler.epoch_size * epochs), LEAST_BUDGET)
    learning = build_learning_section(folder / folders.HISTORY, network.graph, best_epoch)
    return _assemble_page(
        summary,
        notes,
        evaluation,
        _Subject(job.config, dataset.encoding, kept, partial(Predictor, network)),
        learning,
        budget if job.needs_training else 0,
    )


def build_checkpoint_page(
    evaluated: ModelEvaluation, column: str | None, groups: Mapping[str, GroupScores]
) -> Page:
    """Build the report on a stored model, with any `groups` of scores by the values of `column`.

    The page has learning curves only if the checkpoint still lies in its run's folder.
    """
    model, path = evaluated.model, folders.checkpoint_path(evaluated.path)
    evaluation, learning = evaluated.evaluation, Section("Training", [])
    if path.name in (folders.BEST, folders.LAST):
        learning = build_learning_section(
            path.with_name(folders.HISTORY), model.network.graph, evaluated.epoch
        )
    summary = f"Scored on {evaluated.rows_text}, with {model.checkpoint.describe_weights()}."
    page = _assemble_page(
        summary,
        [*find_shortfalls(evaluation.scores, evaluation.baseline, "these rows"), *evaluated.notes],
        evaluated.evaluation,
        _Subject(model.config, model.encoding, model.checkpoint.summary, model.predictor),
        learning,
        CHECKPOINT_BUDGET,
    )
    if column is None or not groups:
        return page
    table = tabulate_groups(column, groups, evaluation.predictor.sampler.noun)
    return replace(page, sections=[Section(f"By {column}", [table]), *page.sections])


def _assemble_page(
    summary: str,
    notes: Sequence[str],
    evaluation: Evaluation,
    subject: _Subject,
    learning: Section,
    budget: int,
) -> Page:
    """Assemble a model's report. `budget` is how many samples may be predicted to measure column importance."""
    network, names = evaluation.network, list(evaluation.results)
    config, encoding, measured = subject.config, subject.encoding, None
    if len(encoding.input_fields) > 1 and set(encoding.input_fields) - set(encoding.target_fields):
        measured = measure_importance(subject.make_predictor, encoding, evaluation.split, budget)
        if measured is None:
            note = (
                "column importance is left out for its cost; `stackfit evaluate --report` allows it more work"
            )
            notes = [*notes, note]
    sections = []
    if len(names) >= MANY_TARGETS:
        sections.append(Section("All targets", [tabulate_targets(evaluation.scores, evaluation.baseline)]))
    explainable = select_single_answers(evaluation.predictor.evaluators.values())
    for name in [each for each in names if evaluation.scores[each]]:
        sections.append(
            Section(f"Results for {name}", list(_draw_target(name, evaluation, encoding, measured)))
        )
        if name in explainable and subject.summary and len(names) <= TARGETS_WITH_EFFECTS:
            ranked = list(measured.rises[name]) if measured else encoding.input_fields
            given = subject.make_predictor, explainable[name], encoding, subject.summary, evaluation.split
            effects = draw_effects(*given, ranked, budget) if measured or len(ranked) == 1 else ()
            sections.append(Section(f"What moves {name}", list(effects)))
    sections += [
        learning,
        build_network_section(
            network, build_graph(config, encoding.members[0] if encoding.members else encoding)
        ),
        Section(
            "Data and settings", [tabulate_fields(encoding, every_name=True), _tabulate_settings(config)]
        ),
    ]
    title = ", ".join(names) if len(names) <= TARGETS_IN_TITLE else f"{len(names):,} targets"
    return Page(f"Predicting {title}", summary, notes, sections)


def _draw_target(
    name: str, evaluation: Evaluation, encoding: Encoding, measured: Importance | None
) -> Iterator[Block]:
    result = evaluation.results[name]
    yield _draw_scores(name, evaluation)
    yield from result.evaluator.blocks(result)
    if measured is not None:
        yield _draw_importance(measured.rises[name], measured.rows, result.samples)
    if result.evaluator.lists_mistakes:
        columns = list(measured.rises[name]) if measured else encoding.input_fields
        yield from draw_mistakes(evaluation, name, encoding, columns)


def _draw_scores(name: str, evaluation: Evaluation) -> Tiles:
    predictor = evaluation.predictor
    usual = predictor.values(predictor.constant(predictor.sampler.indices[:1]), name)[0]
    remarks = {
        metric: f"baseline {format_number(value)}" for metric, value in evaluation.baseline[name].items()
    }
    tiles = [
        Tile(metric, format_number(value), remarks.get(metric, ""))
        for metric, value in sorted(evaluation.scores[name].items(), key=lambda item: item[0] == "loss")
    ]
    return Tiles("Scores", evaluation.results[name].evaluator.baseline_caption(usual), tiles)


def _draw_importance(rises: dict[str, Estimate], rows: int, available: int) -> Bars:
    """Draw how much the loss rises when each column is shuffled, as measured on `rows` of `available` samples."""
    shown = list(rises.items())[:BARS]
    scale = max(max(rise.interval or (), default=rise.value) for _, rise in shown)
    caption = (
        f"How much the loss rises when one column is shuffled, on {rows:,} of the {available:,} samples. "
        "Lines are 95% intervals: a column whose line starts at 0 may not matter."
    )
    if len(rises) > BARS:
        caption += f" The first {BARS} of {len(rises):,} columns."

    def to_share(value: float) -> float:
        return min(max(value / scale, 0), 1) if scale > 0 else 0

    bars = [
        Bar(
            name,
            f"{rise.value:z.4f}",
            0,
            to_share(rise.value),
            rise.interval and (to_share(rise.interval[0]), to_share(rise.interval[1])),
        )
        for name, rise in shown
    ]
    return Bars("Column importance", caption, bars)


def _tabulate_settings(config: RunConfig) -> TextTable:
    always = {
        "optimizer": {"type", "lr"},
        "schedule": {"type"},
        "train": {"epochs", "batch_size", "seed", "monitor"},
    }
    rows = []
    for group, keys in always.items():
        options = getattr(config, group)
        keys |= set(options.model_dump(exclude_defaults=True)) - {"init_from", "accelerator", "devices"}
        rows += [(f"{group}.{key}", str(value)) for key, value in options.to_dict().items() if key in keys]
    return TextTable(
        "Settings", "The main ones, and those that differ from their defaults.", ("key", "value"), rows, 2
    )
