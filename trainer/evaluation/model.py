"""A trained model, as `trainer.load` gives it."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.user_code.permission import allowed_names, allowing, require_allowed
from layers.user_code.spec import targets_in
from trainer.config.composition import for_inference
from trainer.config.run import RunConfig
from trainer.config.sources import AnySource, require_source
from trainer.data.rows import Rows, Split, joined
from trainer.data.tally import Tally
from trainer.dataset.loading import load_dataset, load_labelled
from trainer.evaluation.inference import Predictor
from trainer.evaluation.own_metrics import own_metrics
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.tables import prediction_tables
from trainer.hardware import make_network
from trainer.job import graph_of
from trainer.scores.metrics import Scores
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.folders import checkpoint_path
from trainer.tasks.result import Scope

log = logging.getLogger("stackfit")


class Model:
    def __init__(self, checkpoint: Checkpoint, config: RunConfig) -> None:
        """`config` is the checkpoint's, as `for_inference` gives it."""
        self.checkpoint = checkpoint
        self.encoding = checkpoint.encoding
        self.config = config
        self.allowed = allowed_names()
        """The code that was allowed when it was opened. Its loss and metrics are not needed until it is scored."""
        self.network = make_network(graph_of(config, self.encoding), config.train)
        self.network.restore(checkpoint.weights)

    @classmethod
    def open(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        checkpoint = Checkpoint.read(checkpoint_path(path))
        return cls(checkpoint, for_inference(checkpoint.config, overrides))

    def predict(self, data: Any) -> Any:
        """One row per sample, in order. Takes a pandas or polars frame and gives the same kind, or a path."""
        tally = Tally()
        frame = pl.concat(self.predict_chunks(_as_source(data), tally, typed_labels=True))
        _warn(tally)
        return _as_pandas(frame, data.index) if _is_pandas(data) else frame

    def evaluate(self, data: Any = None) -> Scores:
        """Score a frame or a path; by default the run's test data, or else its validation rows."""
        tally = Tally()
        split = self.labelled_split(None if data is None else _as_source(data), tally)
        _warn(tally)
        return self.evaluation(split).scores

    def evaluation(self, split: Split, scope: Scope = "scores") -> Evaluation:
        with allowing(self.allowed):
            require_allowed(targets_in([self.config.network.to_dict(), self.config.train.to_dict()]))
            return Evaluation.of(self.network, split, scope, own_metrics(self.config.train))

    def predict_chunks(
        self, source: AnySource | pl.DataFrame, tally: Tally, *, typed_labels: bool = False
    ) -> Iterator[pl.DataFrame]:
        """With `typed_labels`, labels are integers or truth values if the training column held those."""
        for rows in self._input_rows(source):
            split = Split.whole(self.encoding.encode(rows, tally, with_targets=False))
            ids = rows.column(self.id_column) if self.id_column and self.id_column in rows else rows.ids
            types = self.encoding.types if typed_labels else {}
            yield from prediction_tables(Predictor(self.network, split), ids, rows.step_ids, types)

    def unlabelled_split(self, source: AnySource, tally: Tally) -> Split:
        return Split.whole(self.encoding.encode(joined(self._input_rows(source)), tally, with_targets=False))

    def _input_rows(self, source: AnySource | pl.DataFrame) -> Iterator[Rows]:
        return self.encoding.read(source, self.config.data, with_targets=False, id_column=self.id_column)

    @property
    def id_column(self) -> str | None:
        """`data.id`, or else a column called `id`, unless the network reads or predicts that."""
        used = {name.casefold() for name in self.encoding.types}
        return self.config.data.id or (None if "id" in used else "id")

    def labelled_split(self, source: AnySource | pl.DataFrame | None, tally: Tally) -> Split:
        data = self.config.data
        if source is None:
            source = data.test or data.sources().get("validation")
        if source is not None:
            return Split.whole(load_labelled(source, data, self.encoding, tally)[1])
        if not data.validation:
            raise InputError(
                "the run had no test data and no validation rows", fix="name the data to score with --data"
            )
        dataset = load_dataset(data, self.encoding)
        if dataset.digest != self.checkpoint.data_digest:
            problem = f"{data.train} has changed since training, so its validation rows are lost"
            raise InputError(problem, fix="name the data to score with --data")
        return dataset.splits["validation"]


def _warn(tally: Tally) -> None:
    for note in tally.notes():
        log.warning(note)


def _is_pandas(data: object) -> bool:
    return type(data).__module__.partition(".")[0] == "pandas"


def _as_source(data: Any) -> AnySource | pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if _is_pandas(data):  # column by column, since the direct conversions need pyarrow
        cells = data.astype(object).where(data.notna(), None)
        return pl.DataFrame(
            [pl.Series(str(name), _plain(cells[name].tolist()), strict=False) for name in cells]
        )
    if isinstance(data, dict):
        return {name: os.fspath(path) for name, path in data.items()}
    return require_source(list(map(os.fspath, data))) if isinstance(data, list | tuple) else os.fspath(data)


def _plain(cells: list[Any]) -> list[Any]:
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]


def _as_pandas(frame: pl.DataFrame, index: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(frame.to_dict(as_series=False), index=index if len(index) == len(frame) else None)
