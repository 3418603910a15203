"""A trained model, as `stackfit.fit` and `stackfit.load` give it."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import polars as pl

from layers.errors import InputError
from layers.runtime.network import Network
from layers.tasks.base import DecodedTask, Task
from layers.user_code.permission import allowing, list_allowed, require_allowed
from layers.user_code.spec import list_targets
from trainer.config.code_digests import describe_changes
from trainer.config.composition import adapt_for_inference
from trainer.config.run import NetworkConfig, RunConfig
from trainer.config.sources import AnySource, list_source_names
from trainer.data.rows import Array, Rows, Samples, Split, join_rows
from trainer.data.tally import Tally
from trainer.dataset.abilities import TakesFuture
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, load_dataset, loader_for
from trainer.dataset.summary import OUT_OF_FOLD, Summary
from trainer.drift.detection import detect_drift
from trainer.evaluation.groups import groups_to_json, score_groups
from trainer.evaluation.own_metrics import load_own_metrics
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.summarising import recover_summary
from trainer.explanation.explainer import Explainer
from trainer.explanation.shares import measure_shares
from trainer.inference import display
from trainer.inference.embedding import compute_layer_outputs
from trainer.inference.ensemble import Member, NetworkEnsemble
from trainer.inference.hardware import make_network
from trainer.inference.predicting import PredictionOptions, predict_tables
from trainer.inference.prediction_frames import (
    FileKeeper,
    PredictionTables,
    file_content,
    make_files_with_truth,
    make_table_with_truth,
)
from trainer.inference.predictor import Predictor
from trainer.job import build_graph
from trainer.readers.in_memory import Readable, as_source, hold_frames, match_input_form
from trainer.storage import folders
from trainer.storage.checkpoint import Checkpoint, Snapshot
from trainer.tasks.abilities import Generates, GenerationOptions, PredictsFiles, PredictsLists
from trainer.tasks.base import Evaluator
from trainer.tasks.evaluator_abilities import UsesThreshold
from trainer.tasks.result import Scope

log = logging.getLogger("stackfit")

MAX_BEAM = 100


class Model:
    """A trained network with the encoding of its data, ready to predict, embed and be scored."""

    def __init__(
        self, checkpoint: Checkpoint, config: RunConfig, frames: Mapping[str, pl.DataFrame] | None = None
    ) -> None:
        """`config` comes from `adapt_for_inference`. `frames` holds any in-memory data that it refers to, by name."""
        self._frames = frames or {}
        self.checkpoint = checkpoint
        self.encoding = checkpoint.encoding
        self.config = config
        self.loader = loader_for(config.data)
        self.allowed = list_allowed()
        """The modules of user code that were allowed when the model was opened.

        They are remembered because the user's loss and metrics are imported later, when the model is scored.
        """
        for note in describe_changes(checkpoint.code_digests, config.to_dict()):
            log.warning(note)
        self.beam = 1
        self.ensemble = None
        if (stored := checkpoint.ensemble) is None:
            self.members = [
                Member(self._restore(config.network, self.encoding, checkpoint.weights), self.encoding, 1.0)
            ]
        else:
            self.encoding, self.members = stored.encoding, []
            for layers, place, weights, share in stored.members:
                own = stored.encoding.members[place]
                self.members.append(Member(self._restore(layers, own, weights), own, share))
            self.ensemble = NetworkEnsemble(self.encoding, self.members, stored.tuned)
        self.network = self.members[0].network
        """The model's network, or the first of an ensemble's."""

    def _restore(self, layers: NetworkConfig, encoding: Encoding, weights: Snapshot) -> Network:
        graph = build_graph(self.config.model_copy(update={"network": layers}), encoding)
        network = make_network(graph, self.config.train)
        network.restore(weights)
        return network

    @classmethod
    def open(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        checkpoint = Checkpoint.read(folders.checkpoint_path(path))
        return cls(checkpoint, adapt_for_inference(checkpoint.config, overrides))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the weights and the settings, but no training rows."""
        return _rebuild, (self.take_checkpoint(), self.config, self.allowed)

    def predict(self, data: Any, *, threshold: float | None = None, future: Any = None, beam: int = 1) -> Any:
        """Predict one row for each sample, in order.

        A frame, a list of records or one record gives a result of the same kind. A path gives a polars frame.
        For a forecast, `data` is the history. `future` may list the rows wanted, and then decides the result's kind.
        A sequence is searched for with `beam` candidates.
        """
        tally, source = Tally(), self._as_source(data)
        options = PredictionOptions(threshold, future=None if future is None else self._as_source(future))
        frame = pl.concat(self.with_beam(beam).predict_chunks(source, tally, options, typed_labels=True))
        _warn(tally)
        if options.future is None:
            return match_input_form(frame, data, source)
        return match_input_form(frame, future, options.future)

    def embed(self, data: Any, layer: str) -> Array | list[Array]:
        """A layer's output, with the samples along the first axis. `data` needs only the fields that reach the layer.

        Where the samples' steps may differ in number, it is a list with a `(steps, ...)` array for each. An
        ensemble gives the output of its first network.
        """
        tally, graph = Tally(), self.network.graph
        encoding = self.members[0].encoding.narrow_to(graph.ancestors([graph.find(layer).name]))
        splits = (
            Split.whole(encoding.encode(rows, tally, with_targets=False))
            for rows in self.loader.read_input_rows(self._as_source(data, encoding), encoding)
        )
        outputs = compute_layer_outputs(self.network, layer, splits)
        _warn(tally)
        return outputs

    def evaluate(self, data: Any = None, *, by: str | None = None, beam: int = 1) -> dict[str, Any]:
        """Score the model on labelled `data`, in any form that `predict` takes.

        Without `data`, the run's test data is scored, or else its validation rows. After folds these are the
        out-of-fold scores. With the column `by`, the scores are under `metrics`, and `groups` has those of each value.
        """
        if not isinstance(by, str | None):
            raise InputError(f"`by` cannot be a {type(by).__name__}", fix="name one column")
        stored = self.checkpoint.summary.scores if self.checkpoint.summary else {}
        if data is None and by is None and OUT_OF_FOLD in stored and not self.config.data.test:
            return copy.deepcopy(stored[OUT_OF_FOLD])
        tally, source = Tally(), None if data is None else self._as_source(data)
        with allowing(self.allowed), hold_frames(self._frames):
            evaluation = self.with_beam(beam).evaluation(self.read_labelled_split(source, tally))
            _warn(tally)
            if by is None:
                return evaluation.scores
            return groups_to_json(by, evaluation.scores, score_groups(by, self, source, evaluation))

    def explain(self, data: Any, *, target: str | None = None, label: object = None) -> Any:
        """Split each sample's prediction into a `base` and a `why_COLUMN` for each column, which are Shapley values.

        `data` and the result are as for `predict`. `target` chooses one of several, and `label` the class explained.
        """
        tally, source = Tally(), self._as_source(data)
        aspect = None if label is None else str(label).lower() if isinstance(label, bool) else str(label)
        explainer = Explainer(self, target, aspect)
        frame = pl.concat(map(explainer.tabulate, explainer.explain_source(source, tally)))
        _warn(tally)
        return match_input_form(frame, data, source)

    def drift(self, data: Any, *, ignore: Sequence[str] = ()) -> dict[str, Any]:
        """Compare `data` with the training data, and give what `stackfit drift --json` prints."""
        return detect_drift(
            self, self._as_source(data), [ignore] if isinstance(ignore, str) else ignore
        ).to_json()

    @cached_property
    def feature_importances_(self) -> dict[str, float]:
        """Each column's share in the explanations of typical rows, with the largest first. The shares add up to 1."""
        return measure_shares(self)

    @property
    def threshold(self) -> Any:
        """The probability from which the positive class is given, or `None` if the likeliest of several is.

        A target of several labels gives a mapping by label. A model with several targets gives a mapping by target.
        """
        users = {
            each.name: each.threshold for each in self.evaluators.values() if isinstance(each, UsesThreshold)
        }
        return users if len(self.evaluators) > 1 else next(iter(users.values()), None)

    def __repr__(self) -> str:
        return display.write_text(self)

    def _repr_html_(self) -> str:
        return display.write_html(self)

    def generate(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str:
        """Continue `prompt` with `length` tokens sampled from a next-token model. The result includes the prompt."""
        target = self.encoding.targets[0]
        if not isinstance(target, Generates):
            raise InputError(
                "this model does not continue text", fix="train one with `data.next_token`, or use `predict`"
            )
        return target.generate(self, prompt, GenerationOptions(length, temperature, top_k, seed))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint. An existing file is replaced only if it is a checkpoint, and does not belong to a run."""
        self.take_checkpoint().save_as(Path(path))

    def take_checkpoint(self) -> Checkpoint:
        """Make a checkpoint of the networks as they are now, without what only resuming needs."""
        snapshots, ensemble = [each.network.snapshot() for each in self.members], self.checkpoint.ensemble
        if ensemble is not None:
            members = [
                each._replace(weights=own) for each, own in zip(ensemble.members, snapshots, strict=True)
            ]
            ensemble = replace(ensemble, members=members)
        return replace(self.checkpoint, weights=snapshots[0], training=None, ensemble=ensemble)

    @cached_property
    def summary(self) -> Summary:
        """What the training data was like. For a checkpoint that does not say, the training file is read."""
        with hold_frames(self._frames):
            return self.checkpoint.summary or recover_summary(self)

    def with_beam(self, beam: int) -> Self:
        """Give a model with the same weights that searches for each sequence with this many candidates."""
        if beam == self.beam:
            return self
        if not any(isinstance(each.task, DecodedTask) for each in self.evaluators.values()):
            raise InputError("no target of this model is a sequence", fix="leave it out", place="--beam")
        if not isinstance(beam, int) or not 1 <= beam <= MAX_BEAM:
            raise InputError(f"a beam cannot be {beam!r}", fix=f"give 1 to {MAX_BEAM}", place="--beam")
        searching = object.__new__(type(self))  # `copy.copy` would build the networks again
        vars(searching).update(vars(self), beam=beam)
        return searching

    def predictor(self, split: Split) -> Predictor:
        return (
            Predictor(self.network, split, self.beam)
            if self.ensemble is None
            else self.ensemble.predictor(split)
        )

    @property
    def evaluators(self) -> Mapping[str, Evaluator[Task]]:
        if self.ensemble is not None:
            return self.ensemble.evaluators
        return self.predictor(Split.whole(Samples(0, {}))).evaluators

    def split_by_member(self, split: Split) -> list[Split]:
        """Give the samples of a split as each of the model's `members` takes them."""
        return [split] if self.ensemble is None else self.ensemble.split_by_member(split)

    def _as_source(self, data: Any, encoding: Encoding | None = None) -> Readable:
        encoding = encoding or self.encoding
        columns = {*encoding.types, *encoding.combined}
        return as_source(data, [name for name in encoding.input_fields if name not in columns])

    def evaluation(self, split: Split, scope: Scope = "scores") -> Evaluation:
        with allowing(self.allowed):
            require_code_for_scoring(self.config)
            return Evaluation.of(self.predictor(split), scope, load_own_metrics(self.config.train))

    def predict_chunks(
        self,
        source: Readable,
        tally: Tally,
        options: PredictionOptions | None = None,
        *,
        typed_labels: bool = False,
        keep_file: FileKeeper = file_content,
    ) -> Iterator[pl.DataFrame]:
        tables = PredictionTables(self.encoding, self.loader, typed_labels, keep_file)
        return predict_tables(self, source, tally, tables, options or PredictionOptions())

    @property
    def list_separators(self) -> dict[str, str]:
        """By column, the text that joins a list's items in a file format without lists. Other columns use a space."""
        targets = [each for each in self.encoding.targets if isinstance(each, PredictsLists)]
        return {name: each.list_separator for each in targets for name in (each.name, f"{each.name}_actual")}

    @property
    def file_targets(self) -> list[str]:
        """The targets whose predictions are files."""
        return [each.name for each in self.encoding.targets if isinstance(each, PredictsFiles)]

    def scored_table(
        self, predictor: Predictor, source: Readable, keep_file: FileKeeper | None = None
    ) -> pl.DataFrame:
        """Make a table of the predictions and true values for a predictor's split, which was read from `source`.

        Targets whose predictions are files, such as masks, are included only if `keep_file` is given.
        """
        names = [each.name for each in self.encoding.targets if not isinstance(each, PredictsFiles)]
        rows = (
            self.loader.read_labelled_rows(source, self.encoding) if keep_file and self.file_targets else None
        )
        split, tables = predictor.sampler.split, []
        for indices in predictor.chunk_indices():
            chunk = predictor.infer(indices)
            columns = make_table_with_truth(predictor, chunk, names).get_columns()
            if keep_file and rows is not None:
                columns += make_files_with_truth(
                    predictor, chunk, self.encoding, rows.take(indices), keep_file
                )
            tables.append(pl.DataFrame(columns))
        table = pl.concat(tables)
        return self.loader.arrange_scored_predictions(table, split, split.rows, source)

    def unlabelled_split(self, source: AnySource, tally: Tally) -> Split:
        return Split.whole(
            self.encoding.encode(join_rows(self.read_inputs(source)), tally, with_targets=False)
        )

    def read_inputs(self, source: Readable, future: Readable | None = None) -> Iterator[Rows]:
        """Read the samples to be predicted, in chunks. `future` lists the rows that a forecast is wanted for."""
        if future is None:
            return self.loader.read_input_rows(source, self.encoding)
        if not isinstance(self.loader, TakesFuture):
            raise InputError(
                "this model makes no forecasts, so it takes no future rows", fix="leave them out"
            )
        return self.loader.read_rows_with_future(source, future, self.encoding)

    def scored_source(self, given: Readable | None = None) -> Readable:
        """The source that is scored: the `given` one, or else the run's test, validation or training data."""
        sources = self.config.data.sources()
        return (
            given
            if given is not None
            else sources.get("test") or sources.get("validation") or sources["train"]
        )

    def read_labelled_split(self, source: Readable | None, tally: Tally) -> Split:
        if source is None and not {"test", "validation"} & self.config.data.sources().keys():
            return self.held_out_split()
        return self.loader.read_labelled_split(self.scored_source(source), self.encoding, tally)

    def held_out_split(self) -> Split:
        """The validation rows that the run took from its training file."""
        data = self.config.data
        if not data.validation:
            raise InputError(
                "the model has learnt from all its training rows, and the run had no test data",
                fix="name the data to score with --data",
            )
        try:
            return self.reload_dataset().splits["validation"]
        except _Changed as error:
            problem = f"{error.mistakes[0].problem}, so its validation rows are lost"
            raise InputError(problem, fix="name the data to score with --data") from None

    def reload_dataset(self) -> Dataset:
        """Read the run's training and validation rows again. Raise `InputError` if they are not as they were."""
        data = self.config.data
        as_trained = {"test": None, "cells_in_memory": self.checkpoint.config.data.cells_in_memory}
        dataset = load_dataset(data.model_copy(update=as_trained), self.encoding)
        if dataset.digest != self.checkpoint.data_digest:
            names = ", ".join(list_source_names(data.train))
            raise _Changed(f"{names} has changed since training", fix="put it back as it was, or train again")
        return dataset


class _Changed(InputError):
    """The training data is not the one that the model learnt from."""


def require_code_for_scoring(config: RunConfig) -> None:
    """Raise `InputError` unless the user's layers, losses and metrics that `config` names are allowed."""
    require_allowed(list_targets([config.network.to_dict(), config.train.to_dict()]))


def _rebuild(checkpoint: Checkpoint, config: RunConfig, allowed: Sequence[str]) -> Model:
    with allowing(allowed):
        return Model(checkpoint, config)


def _warn(tally: Tally) -> None:
    for note in tally.notes():
        log.warning(note)
