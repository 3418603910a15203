from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.tasks.mask.spec import IGNORED, Mask
from trainer.data.rows import Array, Split, values_of
from trainer.figures.blocks import Block
from trainer.scores.classification import Accuracy, CountMetric, MacroF1
from trainer.scores.metrics import Metric, Predictions, Terms, mean_of_defined
from trainer.tasks.base import Evaluator, PredictionColumn
from trainer.tasks.mask import overlays
from trainer.tasks.mask.files import as_png
from trainer.tasks.result import EvaluationResult


class PixelCounts(CountMetric):
    """The pixels of all the images are counted together, without the ignored ones."""

    def terms(self, batch: Predictions) -> Terms:
        from scipy.sparse import csr_array

        def counts(actual: Array, answers: Array) -> Array:
            kinds = actual, answers[actual != IGNORED], actual[actual == answers]
            return np.concatenate(
                [np.bincount(each.ravel(), minlength=IGNORED)[: self.classes] for each in kinds]
            )

        return csr_array(np.array(list(map(counts, batch.actual, batch.answers)), float))


class MeanIoU(PixelCounts, name="iou", higher_is_better=True):
    """Intersection over union, as a mean over the classes that are present or chosen."""

    def by_class(self, sums: Array) -> Array:
        present, chosen, hits = self.counts(sums)
        ratios: Array = hits / (present + chosen - hits)
        return ratios

    def formula(self, sums: Array) -> Array:
        return mean_of_defined(self.by_class(sums))


class MeanDice(PixelCounts, MacroF1, name="dice", higher_is_better=True):
    """A class's Dice score is its F1 over the pixels."""


class PixelAccuracy(Accuracy):
    def terms(self, batch: Predictions) -> Terms:
        right, counted = batch.answers == batch.actual, batch.actual != IGNORED
        return np.column_stack([right.sum((1, 2)), counted.sum((1, 2))]).astype(float)


class MaskEvaluator(Evaluator[Mask], of=Mask):
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [MeanIoU(len(labels)), MeanDice(len(labels)), PixelAccuracy()]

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

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        """For samples that come without their rows, and so without their own sizes."""
        files = [as_png(codes, self.task.target.labels) for codes in self.answers(values)]
        return [PredictionColumn(pl.Series(self.name, files, pl.Binary))]

    def errors(self, batch: Predictions) -> Array:
        """The share of each image's pixels that are wrong."""
        counted = batch.actual != IGNORED
        wrong = counted & (batch.answers != batch.actual)
        shares: Array = wrong.sum((1, 2)) / counted.sum((1, 2)).clip(min=1)
        return shares

    def comparison_texts(self, batch: Predictions, entry: int, labels: Sequence[str]) -> dict[str, str]:
        return {"wrong pixels": f"{self.errors(batch)[entry]:.1%}"}

    @property
    def _commonest(self) -> int:
        return int(self.statistics["prior"].argmax())

    def baseline_text(self, values: Array) -> str:
        return f"the commonest class in training, {self.task.target.labels[self._commonest]}, at every pixel"

    def overlay_caption(self, labels: Sequence[str]) -> str:
        return overlays.caption(labels, self._commonest)

    def overlaid(self, picture: bytes, batch: Predictions, entry: int) -> bytes:
        return overlays.side_by_side(picture, [batch.actual[entry], batch.answers[entry]], self._commonest)

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from trainer.tasks.classes.report import by_class

        metric = result.metric(MeanIoU)
        with np.errstate(invalid="ignore"):
            ratios = metric.by_class(metric.sums(result.weights))[: len(self.task.target.labels), 0]
        yield by_class("Pixels by class", result, {"IoU": ratios})
