from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.tasks.mask.spec import IGNORED, Mask
from trainer.data.rows import Array, Split, values_of
from trainer.figures.blocks import Block, TextTable
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Metric, Predictions
from trainer.tasks.base import PredictionColumn
from trainer.tasks.evaluator_abilities import PaintsMistakes
from trainer.tasks.mask import overlays
from trainer.tasks.mask.files import as_png
from trainer.tasks.mask.metrics import (
    MeanDice,
    MeanIoU,
    PixelAccuracy,
    PixelCounter,
    WorstIoU,
    read_full_size_masks,
    to_pixel_predictions,
)
from trainer.tasks.result import EvaluationResult

WEAKEST_SHOWN = 3


class MaskEvaluator(PaintsMistakes[Mask], of=Mask):
    @cached_property
    def _counter(self) -> PixelCounter:
        return PixelCounter()

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [kind(len(labels), self._counter) for kind in (MeanIoU, WorstIoU, MeanDice, PixelAccuracy)]

    def check(self, split: Split) -> None:
        pieces = split.pieces(split.samples.targets[self.name])
        if all((values_of(each) == IGNORED).all() for each in pieces):
            problem = f"in one of the splits, every pixel of `{self.name}` is ignored"
            raise InputError(
                problem, fix="give it masks with labelled pixels", key=("data", "mask", "ignore")
            )

    def answers(self, values: Array) -> Array:
        codes: Array = values.argmax(1).astype(np.uint8)
        return codes

    def observations(self, batch: Predictions) -> Iterator[Predictions]:
        return (to_pixel_predictions(batch, sample) for sample in range(batch.samples))

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        """Return the predicted masks as PNG files at the network's size, since the images' sizes are not known here."""
        files = [as_png(codes, self.task.target.labels) for codes in self.answers(values)]
        return [PredictionColumn(pl.Series(self.name, files, pl.Binary))]

    def errors(self, batch: Predictions) -> Array:
        """Return the share of each image's pixels that are predicted wrongly."""
        present, _, hits = self._counter.count(batch).sum(2).T
        shares: Array = (present - hits) / present.clip(min=1)
        return shares

    def comparison_texts(self, batch: Predictions, entry: int, labels: Sequence[str]) -> dict[str, str]:
        return {"wrong pixels": f"{self.errors(batch)[entry]:.1%}"}

    @property
    def _commonest(self) -> int:
        return int(self.statistics["prior"].argmax())

    def baseline_text(self, values: Array) -> str:
        return f"the commonest class in training, {self.task.target.labels[self._commonest]}, at every pixel"

    def describe_painting(self, labels: Sequence[str]) -> str:
        return overlays.write_caption(labels, self._commonest)

    def paint_mistake(self, picture: bytes, batch: Predictions, entry: int) -> bytes:
        return overlays.paint_side_by_side(picture, read_full_size_masks(batch, entry), self._commonest)

    def advice(self, result: EvaluationResult) -> TextTable:
        ratios = _compute_iou_by_class(result)
        weakest = np.argsort(ratios, kind="stable")[: min(WEAKEST_SHOWN, np.isfinite(ratios).sum())]
        height, width = self.task.target.shape
        write_caption = (
            f"The network sees {height} x {width} pixels. For finer detail, raise `data.image.size`."
        )
        rows = [(result.labels[code], format_number(ratios[code])) for code in weakest]
        return TextTable(f"The weakest classes of `{self.name}`", write_caption, ("class", "iou"), rows)

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from trainer.tasks.classes.report import tabulate_classes

        yield tabulate_classes(
            "Pixels by class", result, {"IoU": _compute_iou_by_class(result)[: len(self.task.target.labels)]}
        )


def _compute_iou_by_class(result: EvaluationResult) -> Array:
    """Compute each class's intersection over union, with NaN for a class that is neither present nor predicted."""
    metric = result.get_metric(MeanIoU)
    with np.errstate(invalid="ignore"):
        return metric.by_class(metric.compute_sums(result.weights))[:, 0]
