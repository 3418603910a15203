"""What `data.train`, `data.validation` and `data.test` may name."""

from typing import Annotated

from pydantic import PlainValidator

AnySource = str | dict[str, str]
"""A file, a folder, or a mapping from field names to array files."""
PACKAGED_PREFIX = "sklearn:"


def _source(value: object) -> object:
    paths = list(value.values()) if isinstance(value, dict) else [value]
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise ValueError("give a path, or a mapping from field names to array files")
    return value


def _source_or_share(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _source(value)
    if not 0 <= value < 1:
        raise ValueError("give a file, or a share of the training rows between 0 and 1")
    return float(value)


Source = Annotated[AnySource, PlainValidator(_source, json_schema_input_type=AnySource)]
SourceOrShare = Annotated[
    AnySource | float, PlainValidator(_source_or_share, json_schema_input_type=AnySource | float)
]
