"""A trained model, as `stackfit.fit` and `stackfit.load` give it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import polars as pl

from layers.errors import InputError
from layers.user_code.permission import allowing, list_allowed, require_allowed
from layers.user_code.spec import list_targets
from trainer.config.code_digests import describe_changes
from trainer.config.composition import adapt_for_inference
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource, list_source_names
from trainer.data.rows import Array, Rows, Split, join_rows
from trainer.data.tally import Tally
from trainer.dataset.abilities import TakesFuture
from trainer.dataset.loading import load_dataset, loader_for
from trainer.evaluation.own_metrics import load_own_metrics
from trainer.evaluation.scoring import Evaluation
from trainer.inference.embedding import compute_layer_outputs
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
from trainer.scores.metrics import Scores
from trainer.storage import folders
from trainer.storage.checkpoint import Checkpoint
from trainer.tasks.abilities import Generates, GenerationOptions, PredictsFiles, PredictsLists
from trainer.tasks.result import Scope

log = logging.getLogger("stackfit")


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
        self.network = make_network(build_graph(config, self.encoding), config.train)
        self.network.restore(checkpoint.weights)

    @classmethod
    def open(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        checkpoint = Checkpoint.read(folders.checkpoint_path(path))
        return cls(checkpoint, adapt_for_inference(checkpoint.config, overrides))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the weights and the settings, but no training rows."""
        return _rebuild, (self._current_checkpoint(), self.config, self.allowed)

    def predict(self, data: Any, *, threshold: float | None = None, future: Any = None) -> Any:
        """Predict one row for each sample, in order.

        A frame, a list of records or one record gives a result of the same kind. A path gives a polars frame.
        For a forecast, `data` is the history. `future` may list the rows wanted, and then decides the result's kind.
        """
        tally, source = Tally(), self._as_source(data)
        options = PredictionOptions(threshold, future=None if future is None else self._as_source(future))
        frame = pl.concat(self.predict_chunks(source, tally, options, typed_labels=True))
        _warn(tally)
        if options.future is None:
            return match_input_form(frame, data, source)
        return match_input_form(frame, future, options.future)

    def embed(self, data: Any, layer: str) -> Array | list[Array]:
        """A layer's output, with the samples along the first axis.

        Where the samples' steps may differ in number, it is a list with a `(steps, ...)` array for each.
        """
        tally = Tally()
        splits = (
            Split.whole(self.encoding.encode(rows, tally, with_targets=False))
            for rows in self.read_inputs(self._as_source(data))
        )
        outputs = compute_layer_outputs(self.network, layer, splits)
        _warn(tally)
        return outputs

    def evaluate(self, data: Any = None) -> Scores:
        """Score the model on labelled `data`, in any form that `predict` takes.

        Without `data`, the run's test data is scored, or else its validation rows.
        """
        tally = Tally()
        with allowing(self.allowed), hold_frames(self._frames):
            split = self.read_labelled_split(None if data is None else self._as_source(data), tally)
        _warn(tally)
        return self.evaluation(split).scores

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
        self._current_checkpoint().save_as(Path(path))

    def _current_checkpoint(self) -> Checkpoint:
        return replace(self.checkpoint, weights=self.network.snapshot(), training=None)

    def _as_source(self, data: Any) -> Readable:
        columns = {*self.encoding.types, *self.encoding.combined}
        return as_source(data, [name for name in self.encoding.input_fields if name not in columns])

    def evaluation(self, split: Split, scope: Scope = "scores") -> Evaluation:
        with allowing(self.allowed):
            require_code_for_scoring(self.config)
            return Evaluation.of(self.network, split, scope, load_own_metrics(self.config.train))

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
        self, split: Split, source: Readable, keep_file: FileKeeper | None = None
    ) -> pl.DataFrame:
        """Make a table of the predictions and true values for a split that was read from `source`.

        Targets whose predictions are files, such as masks, are included only if `keep_file` is given.
        """
        names = [each.name for each in self.encoding.targets if not isinstance(each, PredictsFiles)]
        rows = (
            self.loader.read_labelled_rows(source, self.encoding) if keep_file and self.file_targets else None
        )
        predictor, tables = Predictor(self.network, split), []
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
                "the run had no test data and no validation rows", fix="name the data to score with --data"
            )
        dataset = load_dataset(data, self.encoding)
        if dataset.digest != self.checkpoint.data_digest:
            names = ", ".join(list_source_names(data.train))
            problem = f"{names} has changed since training, so its validation rows are lost"
            raise InputError(problem, fix="name the data to score with --data")
        return dataset.splits["validation"]


def require_code_for_scoring(config: RunConfig) -> None:
    """Raise `InputError` unless the user's layers, losses and metrics that `config` names are allowed."""
    require_allowed(list_targets([config.network.to_dict(), config.train.to_dict()]))


def _rebuild(checkpoint: Checkpoint, config: RunConfig, allowed: Sequence[str]) -> Model:
    with allowing(allowed):
        return Model(checkpoint, config)


def _warn(tally: Tally) -> None:
    for note in tally.notes():
        log.warning(note)
