"""Answering requests: each is read on its own, and those that arrive together pass through the network as one batch."""

import asyncio
import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

import polars as pl

from layers.errors import InputError
from trainer.data.rows import Rows, Samples, Split, concatenated
from trainer.data.tally import Tally
from trainer.defaults.budget import default_threads
from trainer.evaluation.inference import Predictor
from trainer.evaluation.model import Model
from trainer.evaluation.tables import PredictionTables
from trainer.hardware import torch_threads
from trainer.serving.records import BadRecords, Fault, Record, RequestReader
from trainer.tasks.base import PredictionFile

MOST_AT_ONCE = 64
MIXED_TYPE_ERRORS = (pl.exceptions.PolarsError, ValueError, TypeError, OverflowError)
"""What polars and NumPy raise for a field whose values have no one type."""

Answer = list[Record] | Exception


class _ReadPart(NamedTuple):
    request: int
    rows: Rows
    samples: Samples


class Service:
    def __init__(self, model: Model, threshold: float | None = None) -> None:
        self.model = model
        self.threshold = threshold
        self.reader = RequestReader(model)
        self.tables = PredictionTables(model.encoding, model.loader, typed_labels=True, keep_file=_in_base64)
        self._waiting: list[tuple[Sequence[object], asyncio.Future[Answer]]] = []
        self._draining: asyncio.Task[None] | None = None
        self._worker = ThreadPoolExecutor(1)
        self._threads_for = lru_cache(partial(default_threads, model.network.graph))
        self._predictor(Samples(0, {}))  # a bad threshold is refused now

    async def predict(self, records: Sequence[object]) -> list[Record]:
        """No request waits for company: a batch is whatever came while the one before was running."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((records, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        answer: Answer = await future
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _drain(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting[:MOST_AT_ONCE], self._waiting[MOST_AT_ONCE:]
            requests = [records for records, _ in taken]
            answers = await asyncio.get_running_loop().run_in_executor(
                self._worker, self.answer_all, requests
            )
            for (_, future), answer in zip(taken, answers, strict=True):
                if not future.done():  # its client may have left
                    future.set_result(answer)

    def answer_all(self, requests: Sequence[Sequence[object]]) -> list[Answer]:
        """What goes wrong with one request touches no other."""
        answers: list[Answer] = [[] for _ in requests]
        with ExitStack() as files:
            parts = []
            for index, records in enumerate(requests):
                folder = Path(files.enter_context(TemporaryDirectory())) if self.reader.has_files else None
                try:
                    parts += [_ReadPart(index, *each) for each in self._read(records, folder)]
                except Exception as error:
                    answers[index] = error
            try:
                for part, table in zip(parts, self._tables(parts), strict=True):
                    cast(list[Record], answers[part.request]).extend(table.to_dicts())
            except Exception as error:
                return [error] if len(requests) == 1 else [self.answer_all([each])[0] for each in requests]
        return answers

    def _read(self, given: Sequence[object], folder: Path | None) -> list[tuple[Rows, Samples]]:
        records, encoding = self.reader.checked(given), self.model.encoding
        try:
            parts = [
                (rows, encoding.encode(rows, Tally(), with_targets=False))
                for rows in self.reader.rows(records, folder)
            ]
        except InputError as error:
            raise BadRecords(*(self.reader.fault(each, len(records)) for each in error.mistakes)) from None
        except MIXED_TYPE_ERRORS as error:
            raise BadRecords(
                Fault(None, None, f"the records cannot be read as a table: {error!s:.200}")
            ) from None
        is_one_each = self.model.loader.has_sample_in_each_row and not self.model.config.data.sequence
        if is_one_each and sum(len(rows) for rows, _ in parts) != len(records):
            raise BadRecords(
                Fault(None, None, "a record reads as a header or a total, and would get no answer")
            )
        return parts

    def _predictor(self, samples: Samples) -> Predictor:
        predictor = Predictor(self.model.network, Split.whole(samples))
        if self.threshold is not None:
            predictor.use_threshold(self.threshold)
        return predictor

    def _tables(self, parts: Sequence[_ReadPart]) -> list[pl.DataFrame]:
        if not parts:
            return []
        predictor = self._predictor(concatenated([each.samples for each in parts]))
        counts = [each.samples.count for each in parts]
        with torch_threads(self._threads_for(sum(counts))):
            chunks = list(predictor.infer_apart(counts))
        return [
            self.tables.of(predictor, chunk, part.rows, 0) for part, chunk in zip(parts, chunks, strict=True)
        ]


def _in_base64(target: str, file: PredictionFile) -> str:
    return base64.b64encode(file.content).decode()
