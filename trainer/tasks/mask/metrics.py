"""Scores of the masks that `predict` delivers, against the true ones at their own size."""

import numpy as np
from PIL import Image

from layers.tasks.mask.spec import IGNORED
from trainer.data.rows import Array
from trainer.inputs.files import process_files
from trainer.inputs.image.pictures import resize
from trainer.scores.classification import Accuracy, CountMetric, MacroF1
from trainer.scores.metrics import Predictions, Terms, average_defined
from trainer.tasks.mask.files import choose_likeliest
from trainer.tasks.mask.reading import TrueMask


def read_full_size_masks(batch: Predictions, sample: int) -> tuple[Array, Array]:
    """Return the true and the predicted class codes of one sample, both in the size of its image."""
    truth: TrueMask = batch.context["truth"][sample]
    return truth.read_codes(), choose_likeliest(batch.values[sample], truth.image.size)


def to_pixel_predictions(batch: Predictions, sample: int) -> Predictions:
    """Turn one sample's full-size mask into predictions of classes, one for each pixel that is not ignored."""
    actual, chosen = read_full_size_masks(batch, sample)
    is_counted = actual != IGNORED
    planes = (
        resize(Image.fromarray(plane), *actual.shape) for plane in batch.values[sample].astype(np.float32)
    )
    probabilities = np.column_stack([np.asarray(plane)[is_counted] for plane in planes]).clip(0, 1)
    chosen, actual = (codes[is_counted].astype(np.int16) for codes in (chosen, actual))
    owners, losses = np.full(len(actual), sample), np.broadcast_to(np.nan, (len(actual), 2))
    return Predictions(probabilities, chosen, actual, owners, batch.samples, losses)


class PixelCounter:
    """Counts a batch's pixels once for all the mask metrics, with one full-size mask in memory for each core."""

    def __init__(self) -> None:
        self._last: tuple[Predictions, Array] | None = None

    def count(self, batch: Predictions) -> Array:
        """Count the pixels at which each class is present, is predicted, and is both, as `(samples, 3, codes)`."""

        def count_sample(sample: int) -> list[list[int]]:
            actual, chosen = read_full_size_masks(batch, sample)
            counted = (actual, actual != IGNORED), (chosen, actual != IGNORED), (actual, actual == chosen)
            return [Image.fromarray(codes).histogram(Image.fromarray(where)) for codes, where in counted]

        if self._last is None or self._last[0] is not batch:
            self._last = batch, np.array(process_files(count_sample, range(batch.samples)), float)
        return self._last[1]


class PixelCounts(CountMetric):
    """A metric of masks that counts the pixels of all the images together, without the ignored ones."""

    def __init__(self, classes: int, counter: PixelCounter) -> None:
        super().__init__(classes)
        self.counter = counter

    def terms(self, batch: Predictions) -> Terms:
        from scipy.sparse import csr_array

        return csr_array(self.counter.count(batch)[:, :, : self.classes].reshape(batch.samples, -1))


class MeanIoU(PixelCounts, name="iou", higher_is_better=True):
    """Intersection over union, as a mean over the classes that are present or chosen."""

    def by_class(self, sums: Array) -> Array:
        present, chosen, hits = self.split_counts(sums)
        ratios: Array = hits / (present + chosen - hits)
        return ratios

    def formula(self, sums: Array) -> Array:
        return average_defined(self.by_class(sums))


class WorstIoU(MeanIoU, name="iou_worst", higher_is_better=True):
    """The lowest intersection over union of any class. Unlike the mean, a large background cannot lift it."""

    def formula(self, sums: Array) -> Array:
        lowest: Array = np.fmin.reduce(self.by_class(sums))
        return lowest


class MeanDice(PixelCounts, MacroF1, name="dice", higher_is_better=True):
    """The mean of the classes' Dice scores. A class's Dice score is its F1 over the pixels."""


class PixelAccuracy(PixelCounts, Accuracy):
    def formula(self, sums: Array) -> Array:
        present, _, hits = self.split_counts(sums)
        shares: Array = hits.sum(0) / present.sum(0)
        return shares
