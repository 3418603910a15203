"""The default network for a table, and how it is trained: a small ensemble, sized by the data.

Classes and numbers need opposite things. A class tells a bit or two for each row, so a network soon learns the rows by
heart, and needs noise. A number tells much more, and more than a little noise would blur it.
"""

import math
from dataclasses import dataclass
from typing import Self

from layers.shapes import feature_count
from trainer.config.run import TrainConfig
from trainer.dataset.loading import Dataset
from trainer.inputs.base import Layers
from trainer.tasks.base import TrainingDefaults

SOME_ROWS, MANY_ROWS, VERY_MANY_ROWS = 2_000, 20_000, 100_000
LEAST_BINS, MOST_BINS = 4, 64
ROWS_PER_BINNED_COLUMN = 40
MOST_PERIODIC_COLUMNS = 64
MOST_LOGITS = 8_000
"""Of all the members together. With thousands of classes, the heads take nearly all of a step's time and memory."""
GAIN = {"type": "gain", "lr_scale": 8}
"""It learns quickly which features matter. A few rows of classes are too little to tell that from chance."""


@dataclass(frozen=True)
class TableRecipe:
    rows: int
    numbers: int
    """The features of the input `numbers`."""
    columns: int
    classes: int
    has_only_classes: bool

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        encoding = dataset.encoding
        numbers = encoding.input_signatures().get("numbers")
        return cls(
            rows=len(dataset.splits["train"]),
            numbers=feature_count(numbers.output_shape()) if numbers else 0,
            columns=len(encoding.input_fields),
            classes=sum(len(target.labels) for target in encoding.target_signatures().values()),
            has_only_classes=all(target.settles_quickly for target in encoding.targets),
        )

    def layers(self) -> Layers:
        embeddings = self._embeddings()
        joined = {"type": "concat", "from": [*(each["name"] for each in embeddings), "features"]}
        shared, member, members = self._for_classes() if self.has_only_classes else self._for_numbers()
        members = min(max(MOST_LOGITS // max(self.classes, 1), 1), members)
        ensemble = {"type": "ensemble", "members": members, "layers": [*member, "head"]}
        return [*embeddings, *([joined] if embeddings else []), *shared, ensemble]

    def _embeddings(self) -> Layers:
        """Bins let a network bend where a tree would split, but they need rows: few rows or many columns get none."""
        rows_per_bin, most_features = (300, 512) if self.has_only_classes else (100, 1024)
        bins = min(self.rows // rows_per_bin, MOST_BINS, most_features // max(self.numbers, 1))
        embeddings: Layers = []
        if bins >= LEAST_BINS and 0 < self.numbers <= self.rows / ROWS_PER_BINNED_COLUMN:
            embeddings.append({"type": "piecewise_linear", "name": "binned", "bins": bins})
        if embeddings and not self.has_only_classes and self.numbers <= MOST_PERIODIC_COLUMNS:
            embeddings.append(
                {"type": "periodic", "name": "waves", "frequencies": 8, "scale": 1.0, "lr_scale": 10}
            )
        return [each | {"from": "numbers", "size": 4} for each in embeddings]

    @property
    def _redundancy(self) -> float:
        """From 0 to 1: how well the table can spare what dropout takes. A few columns cannot."""
        return min(self.columns / 10, 1) ** 2

    def _for_classes(self) -> tuple[Layers, Layers, int]:
        is_large = self.rows >= MANY_ROWS
        units = 192 if self.rows >= VERY_MANY_ROWS else 128
        member: Layers = []
        for name in ("hidden", "hidden_2"):
            member += [{"type": "dense", "name": name, "units": units, "bias": False}, "batch_norm", "relu"]
            member += [{"type": "dropout", "rate": 0.2 if is_large else 0.35}]
        rate = 0.05 if is_large else round(0.2 * self._redundancy, 3)
        gain = [GAIN] if self.rows >= SOME_ROWS else []
        return [{"type": "dropout", "name": "input_dropout", "rate": rate}, *gain], member, 4

    def _for_numbers(self) -> tuple[Layers, Layers, int]:
        units = 192 if self.rows >= VERY_MANY_ROWS else 96
        rate = round((0.06 if self.rows >= MANY_ROWS else 0.12) * self._redundancy, 3)
        member: Layers = []
        for name in ("hidden", "hidden_2", "hidden_3"):
            member += [{"type": "dense", "name": name, "units": units}, "relu"]
            member += [{"type": "dropout", "rate": rate}]
        return [GAIN], member, 3

    def training_defaults(self, train: TrainConfig) -> TrainingDefaults:
        """`train` is what the user has said."""
        largest = 256 if self.rows >= MANY_ROWS else 128
        batch_size = min(max(2 ** round(math.log2(self.rows / 8)), 16), largest)
        if self.has_only_classes:
            most_samples, most_epochs, optimizer = 2500 * batch_size, 40, {"lr": 0.008, "weight_decay": 0.2}
        else:
            most_samples, most_epochs = 1_000_000, min(max(self.rows // 6, 60), 200)
            optimizer = {"lr": 0.006, "weight_decay": 0.1}
        epochs = min(max(round(most_samples / self.rows), 5), most_epochs)
        chosen = {"batch_size": batch_size, "patience": 40} | ({} if train.max_steps else {"epochs": epochs})
        return TrainingDefaults(chosen, optimizer | {"betas": [0.9, 0.95]}, averages_weights=True)
