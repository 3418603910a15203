"""The default network for a table whose targets are all classes."""

from trainer.inputs.base import Layers
from trainer.tasks.table_recipe import GAIN, MANY_ROWS, OWN_NETWORK_STEPS, VERY_MANY_ROWS, TableRecipe

ROWS_FOR_GAIN = 2_000
"""The fewest rows for a `gain` layer. With fewer, the features that matter cannot be told from chance."""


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
