"""Loading all the splits of a run."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layers.errors import InputError, Mistakes
from trainer.config.data import DataConfig
from trainer.data.in_memory import Readable
from trainer.data.rows import Rows, Samples, Split, joined, values_of
from trainer.data.sources import require_files
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.fitting import fit_encoding
from trainer.dataset.leaks import giveaways, repeated_rows, sample_fingerprints
from trainer.dataset.training_file import labelled, read_training_file


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    splits: dict[str, Split]
    """`train`, and as a rule `validation` and perhaps `test`."""
    split_reason: str | None
    """How the validation rows were chosen, if they come from the training file."""
    notes: list[str]
    """What the user should know before trusting the scores."""

    @cached_property
    def digest(self) -> str:
        """Changes when what is trained or validated on does, but not when a file is only saved anew."""
        digest = hashlib.sha256()
        for split in [split for name, split in self.splits.items() if name != "test"]:
            samples = split.samples
            fields = [*samples.inputs.values(), *samples.targets.values(), *samples.filled.values()]
            for field in fields if samples.weights is None else [*fields, samples.weights]:
                for piece in split.pieces(field):
                    digest.update(values_of(piece).tobytes())
        return digest.hexdigest()


def load_dataset(data: DataConfig, encoding: Encoding | None = None, *, new_targets: bool = False) -> Dataset:
    """With the `encoding` of an earlier run nothing is fitted, or with `new_targets` only the targets are."""
    _require_sources(data)
    tallies = {split: Tally() for split in data.sources()}
    others = {split: source for split, source in data.sources().items() if split != "train"}
    file = read_training_file(data, tallies["train"], encoding, new_targets=new_targets)
    is_new = encoding is None or new_targets
    if encoding is None or new_targets:
        encoding = fit_encoding(file, data, inputs_from=encoding)
        _refuse_marks(file.learnt.rows, encoding, data)
    notes = list(giveaways(file.learnt.rows, file.training, encoding))
    samples = encoding.encode(file.learnt.rows, tallies["train"], with_targets=True)
    trained_on = sample_fingerprints(file.learnt.rows, encoding)[file.training] if others else np.empty(0)
    splits = {"train": Split(samples, file.training)}
    split_reason, has_copies = file.split_reason, file.has_copies
    if file.validation is not None:
        splits["validation"] = Split(samples, file.validation)
    del file  # the columns take more memory than their encoding

    mistakes = Mistakes()
    for split, source in others.items():
        with mistakes.gather("data", split):
            rows, samples = load_labelled(source, data, encoding, tallies[split])
            if is_new:
                _refuse_marks(rows, encoding, data)
            splits[split] = Split.whole(samples)
            if repeats := repeated_rows(
                trained_on, sample_fingerprints(rows, encoding), has_copies=has_copies
            ):
                notes.append(f"{repeats:,} of the {len(rows):,} {split} rows also occur in the training rows")
    for name, each in splits.items():
        with mistakes.gather("data", "weight"):
            if each.samples.weights is not None and not each.samples.weights[each.rows].any():
                raise InputError(f"all the {name} rows have the weight 0", fix="give some a positive weight")
    mistakes.raise_any()
    notes += [f"{split} data: {note}" for split, tally in tallies.items() for note in tally.notes()]
    return Dataset(encoding, splits, split_reason, notes)


def load_labelled(
    source: Readable, data: DataConfig, encoding: Encoding, tally: Tally
) -> tuple[Rows, Samples]:
    """Read rows to be scored, with the types learnt in training."""
    rows = labelled(
        joined(encoding.read(source, data, with_targets=True)), encoding.target_fields, data, tally
    )
    return rows, encoding.encode(rows, tally, with_targets=True)


def _refuse_marks(rows: Rows, encoding: Encoding, data: DataConfig) -> None:
    if data.stray_targets == "keep":
        return
    mistakes = Mistakes()
    for encoder in encoding.targets:
        with mistakes.gather():
            encoder.refuse_marks(rows, data.format)
    mistakes.raise_any()


def _require_sources(data: DataConfig) -> None:
    mistakes = Mistakes()
    for split, source in data.sources().items():
        with mistakes.gather("data", split):
            require_files(source)
    with mistakes.gather("data"):
        if data.train is None:
            raise InputError("`data.train` is missing", fix="name the file to learn from")
    mistakes.raise_any()
