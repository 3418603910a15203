"""The CNTK text format: lines of `[id] |name values |name index:value ...`, grouped into sequences."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from layers.errors import InputError
from trainer.data.rows import FLOAT32_MAX
from trainer.readers.ctf.settings import StreamConfig

INDEX = re.compile(r"[0-9]{1,18}")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")

Sample = dict[int, float]
"""One sample of a stream, dense or sparse, as values by index. An index that is absent has the value zero."""


@dataclass
class CtfSequence:
    line: int
    id: str
    line_count: int = 0
    streams: dict[str, list[Sample]] = field(default_factory=dict)


def parse(lines: Iterable[str], streams: Mapping[str, StreamConfig], source: str) -> Iterator[CtfSequence]:
    """Group the lines of a CTF file into sequences.

    A sequence is a run of lines with the same id, and a line with no id continues it. If the file's first line has
    no id, each line is a sequence. Undeclared streams, blank lines and comments are skipped.
    """
    names = {stream.alias or name: name for name, stream in streams.items()}
    sequence, uses_ids = None, None
    for number, line in enumerate(lines, 1):
        try:
            id_, samples = _parse_line(line, names, streams)
        except InputError as error:
            raise InputError(
                error.mistakes[0].problem, fix=error.mistakes[0].fix, place=f"{source}:{number}"
            ) from None
        if samples is None:
            continue
        uses_ids = bool(id_) if uses_ids is None else uses_ids
        if sequence is None or not uses_ids or id_ not in ("", sequence.id):
            if sequence is not None:
                yield _require_complete(sequence, streams, source)
            sequence = CtfSequence(number, id_)
        sequence.line_count += 1
        for name, sample in samples.items():
            sequence.streams.setdefault(name, []).append(sample)
    if sequence is None:
        raise InputError("the file holds no samples", fix="give lines such as `0 |words 12:1`", place=source)
    yield _require_complete(sequence, streams, source)


def _parse_line(
    line: str, names: Mapping[str, str], streams: Mapping[str, StreamConfig]
) -> tuple[str, dict[str, Sample] | None]:
    """Split a line into its id and its samples by stream. The samples are None for a blank line or a comment."""
    head, *parts = line.strip().split("|")
    id_, parts = head.strip(), [part for part in parts if not part.startswith("#")]
    if id_ and not (id_.isascii() and id_.isdecimal() and parts):
        raise InputError(
            f"the line starts with `{id_:.40}`", fix="start it with a whole number or none, then `|NAME`"
        )
    samples = {}
    for part in parts:
        if not part[:1].strip():
            raise InputError("a `|` has no name right after it", fix="write `|NAME values`")
        in_file, *values = part.split()
        if (name := names.get(in_file)) in samples:
            raise InputError(
                f"`{in_file}` occurs twice", fix="put each sample of a stream on a line of its own"
            )
        if name is not None:
            samples[name] = _parse_sample(in_file, values, streams[name])
    if id_:
        id_ = id_.lstrip("0") or "0"  # `007` and `7` are one sequence
    return id_, (samples if parts else None)


def _parse_sample(name: str, values: list[str], stream: StreamConfig) -> Sample:
    """Parse the values of one sample. A short dense sample ends in zeros, and the values of a repeated index add up."""
    sample: Sample = {}
    for position, text in enumerate(values):
        index, number = text.partition(":")[::2] if stream.format == "sparse" else (str(position), text)
        if not (INDEX.fullmatch(index) and NUMBER.fullmatch(number) and abs(float(number)) <= FLOAT32_MAX):
            wanted = "`INDEX:VALUE` pairs" if stream.format == "sparse" else "finite numbers"
            raise InputError(
                f"`{name}` holds `{text:.40}`", fix=f"write {wanted} in a {stream.format} stream"
            )
        if int(index) >= stream.dim:
            raise InputError(
                f"`{name}` goes past its {stream.dim} values", fix="correct it, or the stream's `dim`"
            )
        sample[int(index)] = sample.get(int(index), 0.0) + float(number)
    return sample


def _require_complete(sequence: CtfSequence, streams: Mapping[str, StreamConfig], source: str) -> CtfSequence:
    place = f"{source}:{sequence.line}"
    for name, stream in streams.items():
        if name not in sequence.streams:
            fix = "give every sequence a sample of every stream under `data.streams`"
            raise InputError(f"the sequence has no `{stream.alias or name}`", fix=fix, place=place)
    if max(map(len, sequence.streams.values())) < sequence.line_count:
        fix = "put the longest stream on each of its lines"
        raise InputError("no stream spans the whole sequence", fix=fix, place=place)
    return sequence
