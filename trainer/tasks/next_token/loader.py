"""Files of running text, as one sequence of codes for each split."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, filed_under
from trainer.config.sources import MEMORY_PREFIX, list_source_names
from trainer.data.codes import codes_of, count_labels
from trainer.data.column_types import Text
from trainer.data.rows import Rows, Split, as_lists, first_true, join_rows, values_of
from trainer.data.table import Table, as_line_numbers
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, DatasetLoader, RecordLayout, collect_notes
from trainer.inputs.text.encoder import TextEncoder
from trainer.readers.base import Request
from trainer.readers.in_memory import Readable
from trainer.readers.python_values import Records
from trainer.readers.sources import list_paths, reader_for, require_files
from trainer.readers.tables.files.text_files import TextFile
from trainer.tasks.next_token.encoder import TEXT, TOKENS, NextTokenEncoder, split_tokens
from trainer.tasks.next_token.held_out import hold_out_stretch
from trainer.tasks.next_token.sampler import StoredText, TokenSampler
from trainer.tasks.next_token.settings import NextTokenConfig, NextTokenSettings

CONTEXTS = {"character": 64, "word": 32}
BLOCK_CHARACTERS = 1 << 20
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".json", ".xlsx")
EXPORT_RUNS = 256


class TokenLoader(DatasetLoader, of=TokenSampler):
    """Reads running text for a next-token model, and holds out one stretch of it."""

    @cached_property
    def config(self) -> NextTokenConfig:
        config = NextTokenSettings.of(self.data).next_token
        assert config is not None
        return config

    @property
    def context(self) -> int:
        """How many tokens a sample holds."""
        return self.config.context or CONTEXTS[self.config.unit]

    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset:
        data = self.data
        if data.target not in ([], [TEXT]):
            raise InputError(
                f"the target of running text is `{TEXT}`", fix="remove this", key=("data", "target")
            )
        with filed_under("data", "train"):
            tokens = self._divide(self._read_tokens(data.sources()["train"]))
        reason = None
        if "validation" in tokens:
            reason = "one stretch of the text" if data.split.folds else "the end of the text"
        for split, source in data.sources().items():
            if split != "train":
                with filed_under("data", split):
                    tokens[split] = self._read_tokens(source)
        encoding, tallies = earlier or self._fit(tokens["train"]), {split: Tally() for split in tokens}
        splits = {split: self._make_split(each, encoding, tallies[split]) for split, each in tokens.items()}
        summary = (
            f"Text: {len(tokens['train']):,} {self.config.unit}s to learn from, in runs of {self.context:,}"
        )
        return Dataset(encoding, splits, reason, collect_notes(tallies), summary)

    def record_layout(self, encoding: Encoding) -> RecordLayout:
        return RecordLayout({TEXT: Text()})

    def read_labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        return self._make_split(self._read_tokens(source), encoding, tally)

    def read_input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        """Give a row for each text to predict from, with as many of its last tokens as the context holds."""
        table = self._read_texts(source)
        tokens = split_tokens(table.frame[TEXT], self.config.unit).list.tail(self.context).rename(TOKENS)
        if (row := first_true(tokens.list.len().fill_null(0) == 0)) is not None:
            raise InputError(f"`{TEXT}` is empty", fix="give some text to go on from", place=table.place(row))
        yield Rows(replace(table, frame=tokens.to_frame()))

    def arrange_predictions(self, predictions: pl.DataFrame, rows: Rows, start: int) -> pl.DataFrame:
        """Keep only the prediction after the last token of each text."""
        return predictions.select(pl.all().list.last())

    def read_labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        return _as_rows(self.read_labelled_split(source, encoding, Tally()))

    def read_training_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        splits = self.load(encoding, new_targets=False).splits
        return _as_rows(splits["train"]), _as_rows(splits["validation"]) if "validation" in splits else None

    def _read_texts(self, source: Readable) -> Table:
        """Read a table with the one column `text`: from a table that has that column, or with a row for each plain
        file."""
        if isinstance(source, pl.DataFrame) and source.schema.get(TEXT) == pl.String:  # with its spaces
            return Table(source[[TEXT]], "frame", as_line_numbers(range(1, len(source) + 1)))
        if isinstance(source, pl.DataFrame | Records) or any(map(_names_table, list_source_names(source))):
            return join_rows(reader_for(source, self.data).read(Request({TEXT: Text()}))).table
        require_files(source)
        paths = [path for path in list_paths(source) if path.is_file()]
        if not paths:
            raise InputError("there is no file of text", fix="name one, or a pattern such as `books/*.txt`")
        texts = [
            "".join(TextFile.open(path, self.data.format.encoding).read_blocks(BLOCK_CHARACTERS))
            for path in paths
        ]
        return Table(pl.DataFrame({TEXT: texts}), str(paths[0]), as_line_numbers([1] * len(paths)))

    def _read_tokens(self, source: Readable) -> pl.Series:
        table = self._read_texts(source)
        text = table.frame[TEXT].drop_nulls().str.join("\n")
        tokens = split_tokens(text, self.config.unit).explode().drop_nulls()
        if len(tokens) < 2:
            raise InputError("there is too little text", fix="give more", place=table.source)
        return tokens

    def _divide(self, tokens: pl.Series) -> dict[str, pl.Series]:
        """Divide the tokens of `data.train` into `train` and any `validation`, and apply `data.limit`."""
        share, split = self.data.validation, self.data.split
        parts = {"train": tokens}
        if isinstance(share, float) and share:
            shares = (
                (split.fold / split.folds, (split.fold + 1) / split.folds) if split.folds else (1 - share, 1)
            )
            is_held = hold_out_stretch(tokens, *shares, with_copies=split.keep_together != [])
            parts = {"train": tokens.filter(~is_held), "validation": tokens.filter(is_held)}
        if len(parts["train"]) <= self.context or min(map(len, parts.values())) < 2:
            problem = f"{len(tokens):,} {self.config.unit}s are too few for a context of {self.context:,}"
            raise InputError(problem, fix="give more text, or lower `data.next_token.context`")
        if self.data.limit:
            parts["train"] = parts["train"][: self.data.limit * self.context + 1]
        return parts

    def _fit(self, tokens: pl.Series) -> Encoding:
        target = NextTokenEncoder.from_counts(count_labels(tokens), self.config.unit)
        source = TextEncoder(name=TOKENS, vocabulary=target.vocabulary, pattern=None)
        return Encoding(
            types={},
            stepwise=[],
            inputs=[source],
            aligned={},
            targets=[target],
            sampler=TokenSampler.name,
            sampling={"context": self.context},
            left_out={},
        )

    def _make_split(self, tokens: pl.Series, encoding: Encoding, tally: Tally) -> Split:
        labels = encoding.targets[0].signature().labels
        codes = codes_of(tokens, labels[1:], first=1)
        if unknown := np.count_nonzero(codes == 0):
            tally.remarks.append(
                f"{unknown:,} of the {len(codes):,} {self.config.unit}s are unknown, for being rare"
            )
        stored = StoredText(
            len(codes),
            {},
            {},
            {TEXT: labels},
            sampler=TokenSampler.name,
            codes=codes,
            run_length=self.context,
        )
        return Split(stored, np.arange(0, len(codes) - 1, self.context))


def _names_table(name: str) -> bool:
    unpacked = name.lower().removesuffix(".gz").removesuffix(".zip")
    return name.startswith(MEMORY_PREFIX) or unpacked.endswith(TABLE_SUFFIXES)


def _as_rows(split: Split) -> Rows:
    """Decode some samples of a split into rows of tokens, on which an exported model can be checked."""
    sampler, starts = TokenSampler(split), split.draw(EXPORT_RUNS).rows
    samples, labels = sampler.take(starts), pl.Series(split.samples.labels[TEXT])
    columns = [
        as_lists(labels.gather(values_of(codes)).rename(name), sampler.steps(starts))
        for name, codes in (*samples.inputs.items(), *samples.targets.items())
    ]
    return Rows(Table(pl.DataFrame(columns), "the text", as_line_numbers(range(1, len(starts) + 1))))
