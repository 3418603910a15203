"""From settings and data to a `Job`: a run that is ready to train. Start at `preparation`. Nothing here needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from layers.errors import filed_under, listing
from layers.graph import Graph
from layers.loss_sources import attach_loss_fields, find_own_losses
from layers.wiring import wire
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset
from trainer.job.balance import balance_head, list_balance_notes
from trainer.job.loss_fields import locate_fields
from trainer.job.suggestions import suggest_overrides

LAYERS = ("network", "layers")


@dataclass(frozen=True)
class Job:
    """A run that is ready to train: its data is loaded, its defaults are filled in, and its shapes are checked."""

    config: RunConfig
    dataset: Dataset
    graph: Graph
    source_notes: Sequence[str] = ()
    """Lines that tell the user how the sources were interpreted, where the settings left that open."""

    @property
    def epochs(self) -> int:
        """How many epochs are planned. `train.epochs` counts passes, and one over a large table has several."""
        assert self.config.train.epochs is not None
        return self.config.train.epochs * self.epochs_per_pass

    @cached_property
    def epochs_per_pass(self) -> int:
        return self.dataset.sampler.epochs_per_pass

    @property
    def batch_size(self) -> int:
        assert self.config.train.batch_size is not None
        return self.config.train.batch_size

    @cached_property
    def steps_per_epoch(self) -> int:
        return self.dataset.sampler.steps_per_epoch(self.batch_size * self.config.train.accumulate)

    @property
    def total_steps(self) -> int:
        planned = self.steps_per_epoch * self.epochs
        return min(planned, self.config.train.max_steps or planned)

    @property
    def needs_training(self) -> bool:
        """False if the network is a published model and nothing else, so that it only has to be scored."""
        roles = {param.role for node in self.graph.pruned().owners for param in node.params.values()}
        return "learnt" in roles or "fixed" not in roles

    def change_train(self, **changes: object) -> "Job":
        """Give the job with other values for these keys of `train`."""
        return replace(
            self, config=self.config.model_copy(update={"train": self.config.train.clone(**changes)})
        )

    def notes(self) -> list[str]:
        used = self.graph.pruned()
        unread = [encoder.name for encoder in self.dataset.encoding.inputs if encoder.name not in used]
        dead = [node.name for node in self.graph if node.name not in used.users and node.parameter_count]
        suggested = suggest_overrides(self.graph, self.dataset)
        return [
            *self.source_notes,
            *self.dataset.list_notes(),
            *([f"no layer reads the input {listing(unread)}"] if unread else []),
            *([f"no output depends on {listing(dead)}"] if dead else []),
            *list_balance_notes(self.graph),
            *(f"{each.reason}, so try `{key}={each.value}`" for key, each in suggested.items()),
        ]

    def columns_left_out(self) -> dict[str, str]:
        """Why the network does not read each column that no setting names."""
        named = {name for _, name in self.config.data.named_columns()}
        return {name: reason for name, reason in self.dataset.encoding.left_out.items() if name not in named}


def build_graph(config: RunConfig, encoding: Encoding | None) -> Graph:
    inputs = encoding.input_signatures() if encoding else {}
    targets = encoding.target_signatures() if encoding else {}
    with filed_under(*LAYERS):
        graph = wire(config.network.layers or [], inputs, targets, tuple(config.engine.prefer))
        if encoding is not None and any(loss.fields for _, _, loss in find_own_losses(graph)):
            graph = attach_loss_fields(graph, locate_fields(encoding))
    with filed_under("train", "balance"):
        return balance_head(graph) if config.train.balance and targets else graph
