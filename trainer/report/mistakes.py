"""The samples that a model gets most wrong, shown as the network saw them: rows, pictures or tagged text."""

import base64
import os
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from trainer.data.rows import Array, Indices, values_of
from trainer.dataset.encoding import Encoding
from trainer.evaluation.scoring import Evaluation, collect_predictions
from trainer.figures.blocks import Block, Gallery, Picture, Tagged, TaggedStep, TextTable
from trainer.figures.formatting import shorten
from trainer.tasks.evaluator_abilities import PaintsMistakes

TITLE = "Worst mistakes"
CAPTION = "The largest errors, and the surest of wrong answers."
SHOWN = 12
COLUMNS = 8
STEPS = 40
CELL_LENGTH = 240


def draw_mistakes(
    evaluation: Evaluation, target: str, encoding: Encoding, columns: Sequence[str]
) -> Iterator[Block]:
    """Show the samples on which `target` is predicted worst. `columns` are the inputs, most important first."""
    errors = evaluation.results[target].detail("errors")
    worst = np.argsort(-errors, kind="stable")[: min(SHOWN, np.count_nonzero(errors))]
    if not len(worst):
        return
    samples = _WorstSamples(evaluation, target, encoding, evaluation.predictor.sampler.indices[worst])
    if (timeline := evaluation.network.graph.targets[target].timeline) is not None:
        caption = "Under each step is its actual value and, struck out, a prediction that differs."
        yield Tagged(
            TITLE,
            caption,
            [(number, samples.list_steps(i, timeline)) for i, number in enumerate(samples.numbers)],
        )
        return
    if pictures := samples.draw_pictures():
        result = evaluation.results[target]
        if isinstance(result.evaluator, PaintsMistakes):
            yield Gallery(TITLE, result.evaluator.describe_painting(result.labels), pictures, are_pairs=True)
        else:
            yield Gallery(
                TITLE, f"{CAPTION} Pictures are as the network saw them.", pictures, are_pairs=False
            )
    columns_drawn = 1 if pictures else 0
    if len(columns) > columns_drawn:
        yield samples.tabulate(columns)


def _shorten_paths(paths: pl.Series, indices: Indices) -> list[str]:
    """Give the paths at `indices`, relative to the folder that all of `paths` share."""
    folder = os.path.commonpath([Path(str(path)).absolute().parent for path in (paths.min(), paths.max())])
    return [os.path.relpath(path, folder) for path in paths.gather(indices)]


class _WorstSamples:
    """The worst-predicted samples of one target. They are predicted again, as an evaluation keeps no predictions."""

    def __init__(self, evaluation: Evaluation, target: str, encoding: Encoding, indices: Indices) -> None:
        predictor = evaluation.predictor
        self.target = target
        self.encoding = encoding
        self.numbers: list[int] = (indices + 1).tolist()
        self.samples = predictor.sampler.take(indices)
        self.files = {
            name: _shorten_paths(paths, indices)
            for name, paths in predictor.sampler.split.samples.files.items()
        }
        self.predictions = collect_predictions(predictor.infer(indices), target, predictor)
        self.evaluator = predictor.evaluators[target]

    def _get_input(self, name: str, index: int) -> Array:
        field = self.samples.inputs[name]
        values: Array = field[index] if isinstance(field, np.ndarray) else field[np.array([index])].values
        return values

    def _describe_entry(self, entry: int) -> dict[str, str]:
        return self.evaluator.comparison_texts(self.predictions, entry, self.samples.labels[self.target])

    def draw_pictures(self) -> list[Picture]:
        """Draw each sample's first input that has a picture, titled with the actual and the predicted value."""
        pictures = []
        for index, number in enumerate(self.numbers):
            drawn = (each.preview_picture(self._get_input(each.name, index)) for each in self.encoding.inputs)
            if png := next(filter(None, drawn), None):
                if isinstance(self.evaluator, PaintsMistakes):
                    png = self.evaluator.paint_mistake(png, self.predictions, index)
                texts = self._describe_entry(index)
                title = texts.pop("actual", "")
                remark = ", ".join(f"{heading} {text}" for heading, text in texts.items())
                files = ", ".join(paths[index] for paths in self.files.values())
                pictures.append(Picture(base64.b64encode(png).decode(), title, remark, number, files))
        return pictures

    def tabulate(self, columns: Sequence[str]) -> TextTable:
        rows = []
        for index, number in enumerate(self.numbers):
            cells: dict[str, str] = {}
            for encoder in self.encoding.inputs:
                cells |= encoder.preview_cells(self._get_input(encoder.name, index), columns[:COLUMNS])
            shown = [name for name in columns if name in cells]
            texts = [*self._describe_entry(index).values(), *(cells[name] for name in shown)]
            rows.append((f"{number:,}", *(shorten(text, CELL_LENGTH) for text in texts)))
        is_partial = 0 < len(shown) < len(columns)
        caption = (
            f"{CAPTION} {len(shown)} of the {len(columns):,} inputs are shown." if is_partial else CAPTION
        )
        header = ("sample", *self._describe_entry(0), *shown)
        return TextTable(TITLE, caption, header, rows, text_columns=len(header), wide=True)

    def list_steps(self, index: int, timeline: str) -> list[TaggedStep]:
        """List one sample's steps with their tags. A long sequence is cut to the stretch around its first mistake."""
        encoder = next(each for each in self.encoding.inputs if each.name == timeline)
        captions = encoder.preview_steps(self._get_input(timeline, index))
        if filled := self.samples.filled.get(self.target):
            captions = list(compress(captions, values_of(filled[np.array([index])])))
        entries = np.flatnonzero(self.predictions.owners == index)
        first_mistake = int(np.argmax(self.evaluator.errors(self.predictions)[entries] > 0))
        start = max(min(first_mistake - STEPS // 4, len(entries) - STEPS), 0)
        end, gap = min(start + STEPS, len(entries)), TaggedStep("…", "", "")
        steps = [
            TaggedStep(captions[i], *self._describe_entry(entries[i]).values()) for i in range(start, end)
        ]
        return [*([gap] if start else []), *steps, *([gap] if end < len(entries) else [])]
