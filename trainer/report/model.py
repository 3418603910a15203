"""The page about one model: at the end of its run, or later from its checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from layers.runtime.network import Network
from trainer.config.run import RunConfig
from trainer.data.encoding import Encoding
from trainer.display.summary import number, row_counts
from trainer.evaluation.assessment import Assessment
from trainer.evaluation.examination import Examination
from trainer.evaluation.importance import Importance, importance, some_rows
from trainer.job import Job, graph_of
from trainer.report.blocks import Bar, Bars, Block, Page, Section, Table, Tile, Tiles
from trainer.report.classes import class_blocks
from trainer.report.learning import learning_section
from trainer.report.mistakes import mistake_blocks
from trainer.report.network import network_section
from trainer.report.quantities import quantity_blocks
from trainer.storage import folders

TRAINING_ROWS = 2000
BARS = 15
RUN_BUDGET_SHARE = 0.2
"""Samples inferred for importance, for each sample trained on. Inferring one costs a third as much, or less."""
LEAST_BUDGET = 1000
CHECKPOINT_BUDGET = 100_000


def run_page(
    job: Job, network: Network, folder: Path, tested: Assessment | None, best_epoch: int, epochs: int
) -> Page:
    """`network` holds the best weights, and `tested` is its pass over the test rows if there are any."""
    splits, notes = job.dataset.splits, job.notes()
    if tested is not None:
        name, assessment = "test", tested
    elif "validation" in splits:
        name, assessment = "validation", Assessment.of(network, splits["validation"])
    else:
        name, assessment = "training", Assessment.of(network, some_rows(splits["train"], TRAINING_ROWS))
        notes.insert(0, "no rows were held out: these figures are from training rows, and flatter the model")
    summary = (
        f"Scored on {len(assessment.split):,} {name} rows, with the weights of epoch {best_epoch} of {epochs}. "
        f"Rows: {row_counts(job.dataset)}."
    )
    budget = max(int(RUN_BUDGET_SHARE * len(splits["train"]) * epochs), LEAST_BUDGET)
    learning = learning_section(folder / folders.HISTORY, network.graph.targets, best_epoch)
    return _page(summary, notes, assessment, job.config, job.dataset.encoding, learning, budget)


def checkpoint_page(examined: Examination) -> Page:
    """It has learning curves if the checkpoint still lies in its run's folder."""
    model, path = examined.model, folders.checkpoint_path(examined.path)
    learning = Section("Training", [])
    if path.name in (folders.BEST, folders.LAST):
        learning = learning_section(
            path.with_name(folders.HISTORY), model.network.graph.targets, examined.epoch
        )
    summary = f"Scored on {examined.rows_text}, with the weights of epoch {examined.epoch}."
    return _page(
        summary,
        examined.notes,
        examined.assessment,
        model.config,
        model.encoding,
        learning,
        CHECKPOINT_BUDGET,
    )


def _page(
    summary: str,
    notes: Sequence[str],
    assessment: Assessment,
    config: RunConfig,
    encoding: Encoding,
    learning: Section,
    budget: int,
) -> Page:
    network, measured = assessment.network, None
    if (
        len(encoding.input_fields) > 1
        and (measured := importance(network, encoding, assessment.split, budget)) is None
    ):
        notes = [
            *notes,
            "column importance is left out for its cost; `stackfit evaluate --report` allows it more work",
        ]
    targets = [
        Section(f"Results for {name}", list(_target_blocks(name, assessment, encoding, measured)))
        for name, outcome in assessment.outcomes.items()
        if len(outcome.actual)
    ]
    sections = [
        *targets,
        learning,
        network_section(network, graph_of(config, encoding).nodes),
        Section("Data and settings", [_treatments(encoding), _settings(config)]),
    ]
    return Page(f"Predicting {', '.join(assessment.outcomes)}", summary, notes, sections)


def _target_blocks(
    name: str, assessment: Assessment, encoding: Encoding, measured: Importance | None
) -> Iterator[Block]:
    outcome = assessment.outcomes[name]
    yield _scores(name, assessment)
    yield from class_blocks(outcome) if outcome.target.labels else quantity_blocks(outcome)
    if measured is not None:
        yield _importance(measured.rises[name], measured.rows, len(outcome))
    columns = list(measured.rises[name]) if measured else encoding.input_fields
    yield from mistake_blocks(outcome, encoding, assessment.split, columns)


def _scores(name: str, assessment: Assessment) -> Tiles:
    baseline, outcome = assessment.baseline(name), assessment.outcomes[name]
    usual = assessment.usual_answer(name)[0]
    answer = (
        f"the commonest class in training, {outcome.labels[usual.argmax()]}"
        if outcome.target.labels
        else f"the training mean, {number(usual)}"
    )
    if "r2" in baseline:  # next to 0 by definition, and best read as that
        baseline["r2"] = round(baseline["r2"], 3) + 0.0
    remarks = {metric: f"baseline {number(value)}" for metric, value in baseline.items()}
    tiles = [
        Tile(metric, number(value), remarks.get(metric, ""))
        for metric, value in sorted(assessment.scores[name].items(), key=lambda item: item[0] == "loss")
    ]
    return Tiles("Scores", f"The baseline ignores the inputs and always answers {answer}.", tiles)


def _importance(rises: dict[str, float], rows: int, available: int) -> Bars:
    shown = list(rises.items())[:BARS]
    scale = shown[0][1] if shown[0][1] > 0 else 1
    caption = f"How much the loss rises when one column is shuffled, on {rows:,} of the {available:,} rows."
    caption += f" The first {BARS} of {len(rises):,} columns." * (len(rises) > BARS)
    bars = [Bar(name, f"{rise:z.4f}", 0, max(0, rise / scale)) for name, rise in shown]
    return Bars("Column importance", caption, bars)


def _treatments(encoding: Encoding) -> Table:
    fields = defaultdict(list)
    for name, treatment in encoding.treatments().items():
        fields[treatment].append(name)
    rows = [(treatment, ", ".join(names)) for treatment, names in fields.items()]
    return Table(
        "Fields",
        "What was done with each, as learnt from the training rows.",
        ("taken as", "fields"),
        rows,
        2,
    )


def _settings(config: RunConfig) -> Table:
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
    return Table(
        "Settings", "The main ones, and those that differ from their defaults.", ("key", "value"), rows, 2
    )
