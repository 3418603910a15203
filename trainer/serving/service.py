"""Answering requests. Each is read and measured on its own, and then predicted in slices or with other small ones."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
import polars as pl
from pydantic_core import to_json

from layers.errors import InputError, NonFiniteError
from layers.export.compiled_plan import compile_if_small
from trainer.data.allocation import release_freed_memory
from trainer.data.rows import Rows, Samples, Split, concatenate_samples
from trainer.data.tally import Tally
from trainer.errors import ALLOCATION_FAILED, RunError
from trainer.explanation.explainer import Explainer
from trainer.inference.model import Model
from trainer.inference.prediction_frames import PredictionTables
from trainer.inference.predictor import Predictor
from trainer.inference.threads import torch_threads
from trainer.job.threads import count_allowed_threads
from trainer.serving.lanes import Abandoned, Lane, Lanes, Outgrown, Work
from trainer.serving.memory import default_max_decoded
from trainer.serving.records import RequestReader, parse_records
from trainer.serving.refusals import UNAVAILABLE, UNPROCESSABLE, Fault, Refusal
from trainer.serving.sizes import BODY_BYTE, Gauge, Sizes
from trainer.serving.spools import Spool
from trainer.tasks.abilities import PredictionFile

VALUE_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, TypeError, OverflowError)
"""What polars and NumPy raise for a field whose values are of mixed types, or outside the range of their type."""
EXPLAINERS_KEPT = 8
EXPLAINING_WORK = 64 << 20
"""The least cost of a request for explanations, whose many small passes would hold up the quickest lane."""
CELL_WORK, FILE_WORK = 1 << 10, 1 << 19
"""The estimated costs of checking one field of a record, and of writing one file and reading its header.

The unit is the scheduler's: the bytes of memory that could be filled in the same time.
"""


class Question(NamedTuple):
    """The target and the class that a request for explanations names, if any."""

    target: str | None
    label: str | None


@dataclass(eq=False, kw_only=True)
class Inquiry(Work):
    """A request whose body has arrived."""

    body: Spool
    answer: Spool
    """Where the JSON of the request's predictions is written."""
    question: Question | None = None
    """What to explain, if the request is for explanations and not for predictions."""
    outcome: Future[list[str] | BaseException] = field(default_factory=Future)
    """Resolves to the warnings from predicting once the response is complete, or to the exception that stopped it."""
    tally: Tally = field(default_factory=Tally)
    record_count: int = 0
    future_count: int = 0
    """How many of the records, at their end, are those of a plan."""
    held: list[pl.DataFrame] = field(default_factory=list)
    """The predictions so far, if they have a layout of their own and so are written only once all are there."""


class _Portion(NamedTuple):
    """A slice of one request's rows, encoded."""

    inquiry: Inquiry
    rows: Rows
    start: int
    samples: Samples
    """The encoded samples of the slice, which begins at row `start` of `rows`."""


class Service:
    """Answers the requests for one model, on threads of its own."""

    def __init__(self, model: Model, threshold: float | None = None, max_decoded: int | None = None) -> None:
        self.model = model
        for member in model.members:
            compile_if_small(member.network)
        self.threshold = threshold
        self.reader = RequestReader(model)
        self.gauge = Gauge(
            model.encoding, model.network.graph, max_decoded or default_max_decoded(), len(model.members)
        )
        self._make_explainer = lru_cache(EXPLAINERS_KEPT)(partial(Explainer, model))
        self.tables = PredictionTables(model.encoding, model.loader, typed_labels=True, keep_file=_to_base64)
        self.lanes = Lanes(self._answer)
        self._folders: WeakSet[TemporaryDirectory[str]] = WeakSet()
        self._most_threads = count_allowed_threads()
        self._make_predictor(
            Samples(0, {}, members=[Samples(0, {})] * len(model.encoding.members))
        )  # a bad threshold is refused now

    def submit(self, body: Spool, answer: Spool, question: Question | None = None) -> Inquiry:
        """Queue a request. It never waits for others: a batch is whatever came while the one before was running."""
        inquiry = Inquiry(size=BODY_BYTE * body.size, body=body, answer=answer, question=question)
        inquiry.outcome.set_running_or_notify_cancel()  # it is stopped by `is_abandoned`
        self.lanes.add(inquiry)
        return inquiry

    def remove_files(self) -> None:
        """Delete the temporary files of the requests in progress, for a process that ends without waiting for them."""
        for folder in list(self._folders):
            folder.cleanup()

    def _answer(self, lane: Lane[Inquiry], inquiries: list[Inquiry]) -> None:
        """Read, predict and answer some requests on a worker thread. A failure in one does not affect the others."""
        with ExitStack() as files:
            batch, ready = [], []
            for inquiry in inquiries:
                with self._delivering_failure(inquiry):
                    slices = self._encode_slices(lane, inquiry, self._read(lane, inquiry, files))
                    if inquiry.question is not None:
                        self._explain(lane, inquiry, self._make_explainer(*inquiry.question), slices)
                    elif lane.is_quickest:
                        batch += list(slices)
                    else:
                        for each in slices:
                            self._write(each, *self._predict([each]))
                            lane.let_smaller_pass(inquiry)
                    ready.append(inquiry)
            self._answer_together(batch)
            for inquiry in ready:
                with self._delivering_failure(inquiry):
                    if not inquiry.outcome.done():
                        inquiry.answer.write(b"]" if inquiry.answer.size else b"[]")
                        inquiry.outcome.set_result(inquiry.tally.notes())
        if not lane.is_quickest:
            release_freed_memory()

    def _explain(
        self, lane: Lane[Inquiry], inquiry: Inquiry, explainer: Explainer, slices: Iterable[_Portion]
    ) -> None:
        def give_way() -> None:
            lane.check(inquiry)
            lane.let_smaller_pass(inquiry)

        for each in slices:
            rows = each.rows.slice(each.start, each.start + each.samples.count)
            with torch_threads(self._most_threads):
                self._write(each, explainer.tabulate(explainer.explain(rows, each.samples, give_way)))

    def _answer_together(self, batch: Sequence[_Portion]) -> None:
        """Predict the slices of several small requests as one batch, and write each one's part of the answer."""
        try:
            can_join = len(batch) > 1 and not any(each.samples.precedents for each in batch)
            tables = self._predict(batch) if can_join else None
        except (Exception, pl.exceptions.PanicException):  # each tries alone, to find whose fault it is
            tables = None
        for index, each in enumerate(batch):
            with self._delivering_failure(each.inquiry):
                self._write(each, tables[index] if tables else self._predict([each])[0])

    def _read(self, lane: Lane[Inquiry], inquiry: Inquiry, files: ExitStack) -> list[tuple[Rows, Sizes]]:
        """Parse a request's body into rows and their estimated sizes.

        The cost of each stage that could be large is estimated before it runs. A request that proves too large for this
        worker thread (`lane`) starts again from its body on a slower one.
        """
        reader, gauge, check = self.reader, self.gauge, partial(lane.check, inquiry)
        check(0 if inquiry.question is None else EXPLAINING_WORK)
        passes = 1 if inquiry.question is None else self._make_explainer(*inquiry.question).passes
        gauge.check_body(body := inquiry.body.read())
        given, future = parse_records(body, takes_future=reader.takes_future)
        given += future or []
        inquiry.record_count, inquiry.future_count, inquiry.held = len(given), len(future or []), []
        check(len(given) * (CELL_WORK * len(reader.fields) + FILE_WORK * reader.file_count))
        if not (records := reader.checked(given, check)) or future == []:
            return []
        check(gauge.measure_lists(reader.count_items(records)))
        if added := reader.layout.added_records:
            check(gauge.measure_windows(reader.count_samples(records), added * len(reader.fields)))
        if reader.file_count:
            self._folders.add(folder := TemporaryDirectory(ignore_cleanup_errors=True))
            records = reader.with_files(records, Path(files.enter_context(folder)), check)
        first_planned = len(records) - inquiry.future_count
        planned = reader.drop_absent(records[first_planned:], future) if future else None
        parts = reader.rows(records[:first_planned], planned)
        sizes = gauge.measure(parts, check)
        check(passes * sum(each.work.sum() for each in sizes))
        return list(zip(parts, sizes, strict=True))

    def _encode_slices(
        self, lane: Lane[Inquiry], inquiry: Inquiry, parts: Sequence[tuple[Rows, Sizes]]
    ) -> Iterator[_Portion]:
        for rows, sizes in parts:
            for run in sizes.slices():
                lane.check(inquiry)
                some = rows if len(run) == len(rows) else rows.take(np.array(run))
                samples = self.model.encoding.encode(some, inquiry.tally, with_targets=False)
                self.gauge.check_steps(some, samples)
                lane.check(inquiry)
                yield _Portion(inquiry, rows, run.start, samples)

    def _make_predictor(self, samples: Samples) -> Predictor:
        predictor = self.model.predictor(Split.whole(samples))
        if self.threshold is not None:
            predictor.use_threshold(self.threshold)
        return predictor

    def _predict(self, slices: Sequence[_Portion]) -> list[pl.DataFrame]:
        parts = [each.samples for each in slices]
        predictor = self._make_predictor(parts[0] if len(parts) == 1 else concatenate_samples(parts))
        counts = [each.samples.count for each in slices]
        with torch_threads(self._most_threads):  # a lane's thread may have begun with another lane's count
            chunks = predictor.infer_apart(counts)
        return [
            self.tables.of(predictor, chunk, each.rows, each.start)
            for each, chunk in zip(slices, chunks, strict=True)
        ]

    def _write(self, piece: _Portion, table: pl.DataFrame) -> None:
        answer, held, layout = piece.inquiry.answer, piece.inquiry.held, piece.rows.layout
        if layout is not None:
            held.append(table)
            if sum(map(len, held)) < layout.samples:
                return
            table = layout.arrange(held)
        if items := to_json(table.to_dicts(), inf_nan_mode="null")[1:-1]:
            answer.write((b"," if answer.size else b"[") + items)

    @contextmanager
    def _delivering_failure(self, inquiry: Inquiry) -> Iterator[None]:
        """Within the block, an exception ends only this request, or moves it to a slower lane."""
        try:
            yield
        except Outgrown:
            self.lanes.add(inquiry)
        except Abandoned:
            pass
        except BaseException as error:  # polars' panics are no `Exception`
            if not inquiry.outcome.done():
                inquiry.outcome.set_result(self._as_refusal(error, inquiry) or error)

    def _as_refusal(self, error: BaseException, inquiry: Inquiry) -> Refusal | None:
        """Convert an error into the `Refusal` to send to the client, or give `None` if the error is a bug in stackfit.

        It is a new exception, so that no traceback keeps decoded data in memory.
        """
        if isinstance(error, Refusal):
            return Refusal(error.status, *error.faults)
        if isinstance(error, InputError):
            counts = inquiry.record_count, inquiry.future_count
            return Refusal(UNPROCESSABLE, *(self.reader.fault(each, *counts) for each in error.mistakes))
        if isinstance(error, NonFiniteError):
            return Refusal(UNPROCESSABLE, Fault(str(error)))
        if isinstance(error, MemoryError | OSError | RunError) or ALLOCATION_FAILED.search(str(error)):
            return Refusal(
                UNAVAILABLE, Fault("the server lacks the memory or the disk space for this request")
            )
        if isinstance(error, VALUE_ERRORS):
            return Refusal(UNPROCESSABLE, Fault(f"the records cannot be read as a table: {error!s:.200}"))
        return None


def _to_base64(target: str, file: PredictionFile) -> str:
    return base64.b64encode(file.content).decode()
