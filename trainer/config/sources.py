"""What `data.train`, `data.validation` and `data.test` may name."""

from typing import Annotated, Any, cast

from pydantic import PlainValidator

from layers.user_code.spec import TARGET, Code, names_code

AnySource = str | list[str] | dict[str, Any]
"""A file, a folder or a pattern; a list of them that make one table; arrays or folders by field; or a `_target_`."""
WrittenSource = str | list[str] | dict[str, str] | Code
PACKAGED_PREFIX = "sklearn:"
MEMORY_PREFIX = "memory:"
"""The prefix of a source such as `memory:train`, which stands for a frame that was given to `stackfit.fit`."""


def list_source_names(source: Any) -> list[str]:
    """The paths and patterns in a source as they are written, or its `_target_` if it is code."""
    if names_code(source):
        return [source[TARGET]]
    if isinstance(source, dict):
        return list(source.values())
    return source if isinstance(source, list) else [source]


def require_source(value: Any) -> AnySource:
    if names_code(value):
        Code.parse(value)
    paths = list_source_names(value)
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise ValueError(
            "give a path, a list of tables, a mapping from field names to array files or folders, or a `_target_`"
        )
    return cast(AnySource, value)


def _require_source_or_share(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return require_source(value)
    if not 0 <= value < 1:
        raise ValueError("give a file, or a share of the training rows between 0 and 1")
    return float(value)


Source = Annotated[AnySource, PlainValidator(require_source, json_schema_input_type=WrittenSource)]
SourceOrShare = Annotated[
    AnySource | float, PlainValidator(_require_source_or_share, json_schema_input_type=WrittenSource | float)
]
