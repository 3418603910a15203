"""The default network for a table, and how it is trained: a small ensemble, sized by the data."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from trainer.inputs.base import Layers

MANY_ROWS, VERY_MANY_ROWS = 20_000, 100_000
LEAST_BINS, MOST_BINS = 4, 64
ROWS_PER_BINNED_COLUMN = 40
MOST_PERIODIC_COLUMNS = 64
MOST_LOGITS = 8_000
"""The limit on the logits of all an ensemble's members together. With thousands of classes, the heads take nearly
all of a step's time and memory."""
OWN_NETWORK_STEPS = 3000
"""The optimizer steps for which a network that the user wrote is trained on a table, by default."""
ROWS_FOR_GAIN = 2_000
"""The fewest rows for a `gain` layer. With fewer, the features that matter cannot be told from chance."""
GAIN = {"type": "gain", "lr_scale": 8}
"""A layer that scales each feature, with a high learning rate, so that it soon learns which features matter."""
VARIANT_EMBEDDINGS: dict[str, dict[str, Any]] = {
    "periodic": {"type": "periodic", "name": "waves", "frequencies": 8, "scale": 0.1, "lr_scale": 10},
    "binned": {"type": "piecewise_linear", "name": "binned", "bins": 8},
}
"""How some variants of the default network embed numbers: in slow waves, or in a few bins."""


@dataclass(frozen=True)
class TableRecipe:
    """Designs the default network for a table, and its training, from the table's size.

    This base suits targets such as numbers, which tell much about each row. More than a little dropout would blur
    them.
    """

    members: ClassVar[int] = 3
    rows_per_bin: ClassVar[int] = 100
    most_bin_features: ClassVar[int] = 1024
    optimizer: ClassVar[dict[str, Any]] = {"lr": 0.006, "weight_decay": 0.1, "betas": [0.9, 0.95]}

    rows: int
    columns: int
    number_input: str | None
    """The name of the input that holds the table's numbers."""
    numbers: int
    """How many numeric features the table has."""
    classes: int
    """How many classes all the targets have together."""

    def list_layers(self, embedding: dict[str, Any] | None = None) -> Layers:
        """List the layers of the whole default network. Any `embedding` of numbers replaces the usual ones."""
        shared, chosen = self.list_shared_layers(), self.choose_number_embeddings()
        if embedding is not None:
            shared, chosen = (
                shared if GAIN in shared else [*shared, GAIN],
                [embedding] if self.numbers else [],
            )
        embeddings = [each | {"from": self.number_input, "size": 4} for each in chosen]
        joined = {"type": "concat", "from": [*(each["name"] for each in embeddings), "features"]}
        members = min(max(MOST_LOGITS // max(self.classes, 1), 1), self.members)
        ensemble = {"type": "ensemble", "members": members, "layers": [*self.list_member_layers(), "head"]}
        return [*embeddings, *([joined] if embeddings else []), *shared, ensemble]

    def choose_bins(self) -> Layers:
        """List a layer that encodes each number in piecewise linear bins, or no layer if there are too few rows.

        Bins let a network fit the sharp changes that a decision tree fits with splits.
        """
        bins = min(self.rows // self.rows_per_bin, MOST_BINS, self.most_bin_features // max(self.numbers, 1))
        if bins >= LEAST_BINS and 0 < self.numbers <= self.rows / ROWS_PER_BINNED_COLUMN:
            return [{"type": "piecewise_linear", "name": "binned", "bins": bins}]
        return []

    def choose_number_embeddings(self) -> Layers:
        """List the layers that turn each number into several features. Each layer reads the numbers directly."""
        waves = {"type": "periodic", "name": "waves", "frequencies": 8, "scale": 1.0, "lr_scale": 10}
        bins = self.choose_bins()
        return [*bins, waves] if bins and self.numbers <= MOST_PERIODIC_COLUMNS else bins

    @property
    def redundancy(self) -> float:
        """How much input dropout the table can tolerate, from 0 with no columns to 1 with ten or more."""
        return min(self.columns / 10, 1) ** 2

    def list_shared_layers(self) -> Layers:
        """List the layers before the ensemble, which all its members share."""
        return [GAIN]

    def list_member_layers(self) -> Layers:
        """List the layers of one member of the ensemble, without its head."""
        units = 192 if self.rows >= VERY_MANY_ROWS else 96
        rate = round((0.06 if self.rows >= MANY_ROWS else 0.12) * self.redundancy, 3)
        layers: Layers = []
        for name in ("hidden", "hidden_2", "hidden_3"):
            layers += [{"type": "dense", "name": name, "units": units}, "relu"]
            layers += [{"type": "dropout", "rate": rate}]
        return layers

    @property
    def batch_size(self) -> int:
        largest = 256 if self.rows >= MANY_ROWS else 128
        return int(min(max(2 ** round(math.log2(self.rows / 8)), 16), largest))

    @property
    def epochs(self) -> int:
        return min(max(round(1_000_000 / self.rows), 5), max(self.rows // 6, 60), 200)

    def estimate_own_network_steps(self, steps_per_epoch: int) -> int:
        """Estimate how many optimizer steps a network that the user wrote needs on this table."""
        return OWN_NETWORK_STEPS


class ClassTableRecipe(TableRecipe):
    """Designs the default network for a table whose targets are all classes.

    A class label carries only a bit or two of information, so a network overfits quickly and needs dropout.
    """

    members = 4
    rows_per_bin = 300
    most_bin_features = 512
    optimizer = {"lr": 0.008, "weight_decay": 0.2, "betas": [0.9, 0.95]}

    def choose_number_embeddings(self) -> Layers:
        return self.choose_bins()

    def list_shared_layers(self) -> Layers:
        rate = 0.05 if self.rows >= MANY_ROWS else round(0.2 * self.redundancy, 3)
        dropout = {"type": "dropout", "name": "input_dropout", "rate": rate}
        return [dropout, GAIN] if self.rows >= ROWS_FOR_GAIN else [dropout]

    def list_member_layers(self) -> Layers:
        units = 192 if self.rows >= VERY_MANY_ROWS else 128
        layers: Layers = []
        for name in ("hidden", "hidden_2"):
            layers += [{"type": "dense", "name": name, "units": units, "bias": False}, "batch_norm", "relu"]
            layers += [{"type": "dropout", "rate": 0.2 if self.rows >= MANY_ROWS else 0.35}]
        return layers

    @property
    def epochs(self) -> int:
        return min(max(round(2500 * self.batch_size / self.rows), 5), 40)

    def estimate_own_network_steps(self, steps_per_epoch: int) -> int:
        return min(max(20 * steps_per_epoch, 500), OWN_NETWORK_STEPS)


def design_variant(recipe: TableRecipe, variant: str | None) -> tuple[Layers, dict[str, Any]]:
    """Give the layers and the optimizer's options of a `network.variant`. Variants err on different rows."""
    if variant == "swapped":
        recipe = (TableRecipe if isinstance(recipe, ClassTableRecipe) else ClassTableRecipe)(**vars(recipe))
    return recipe.list_layers(VARIANT_EMBEDDINGS.get(variant or "")), recipe.optimizer
