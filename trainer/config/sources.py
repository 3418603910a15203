"""What `data.train`, `data.validation` and `data.test` may name."""

from typing import Annotated, Any, cast

from pydantic import PlainValidator

AnySource = str | list[str] | dict[str, str]
"""A file, a folder or a pattern; a list of them that make one table; or array files by field name."""
PACKAGED_PREFIX = "sklearn:"


def source_names(source: Any) -> list[str]:
    """The paths and patterns in a source, as they are written."""
    if isinstance(source, dict):
        return list(source.values())
    return source if isinstance(source, list) else [source]


def require_source(value: Any) -> AnySource:
    paths = source_names(value)
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise ValueError("give a path, a list of tables, or a mapping from field names to array files")
    return cast(AnySource, value)


def _source_or_share(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return require_source(value)
    if not 0 <= value < 1:
        raise ValueError("give a file, or a share of the training rows between 0 and 1")
    return float(value)


Source = Annotated[AnySource, PlainValidator(require_source, json_schema_input_type=AnySource)]
SourceOrShare = Annotated[
    AnySource | float, PlainValidator(_source_or_share, json_schema_input_type=AnySource | float)
]
