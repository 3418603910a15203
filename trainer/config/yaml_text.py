"""The one YAML loader and the one dumper.

Scalars follow YAML 1.2, which is what people expect: `1e-3` is a number, and `no`, `010` and `1:30` are text.
Keys are always text.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from layers.errors import InputError, Key, suggestion

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 50_000
"""The most values that a file may hold once its aliases are expanded."""

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}


class _Dumper(yaml.SafeDumper):
    """A dumper that quotes any text which our loader or a YAML 1.1 loader would read back as something else."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Double-quote text with line breaks or control characters: no other style keeps it exact and on one line."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_text)

for _tag, _pattern in _SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


@dataclass
class Document:
    values: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    """The line of every key and list item."""


def load_file(path: Path) -> Document:
    if path.is_dir():
        raise InputError("this is a folder", fix="name a run file", place=str(path))
    if not path.is_file():
        near = suggestion(path.name, [other.name for other in path.parent.glob("*.y*ml")])
        fix = near if near.startswith("did") else "check the path"
        raise InputError("there is no such file", fix=fix, place=str(path))
    if path.stat().st_size > MAX_BYTES:
        fix = "a run file holds settings; name the data under `data.train`"
        raise InputError(f"the file is over {MAX_BYTES:,} bytes", fix=fix, place=str(path))
    return load(path.read_bytes(), str(path))


def load(text: bytes | str, name: str) -> Document:
    document = Document()
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is not None:
            document.values = _Builder(loader, name, document.lines).build(root, ())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        fix = _suggest_remedy(problem, text)
        raise InputError(
            f"not valid YAML: {problem}", fix=fix, place=f"{name}:{mark.line + 1 if mark else 1}"
        ) from None
    except yaml.YAMLError:
        raise InputError("the file is not UTF-8 text", fix="save it as UTF-8", place=name) from None
    except RecursionError:
        raise _make_depth_error(name) from None
    return document


def dump(values: object, *, inline: bool = False) -> str:
    """Write `values` as a run file that reads back the same. With `inline`, write one line and leave `${` unescaped."""
    values = values if inline else escape_references(values)
    text = yaml.dump(
        values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=inline, width=2**30
    )
    return text.removesuffix("...\n").strip() if inline else text


def _suggest_remedy(problem: str, text: bytes | str) -> str:
    if "\\t" in problem:
        return "use spaces, not tabs"
    if "'`'" in problem:
        return "remove the backticks, or put the text in quotes"
    if ":\xa0".encode() in (text if isinstance(text, bytes) else text.encode(errors="replace")):
        return "type the spaces after the colons again: some are no-break spaces"
    return "check the indentation, brackets and quotes here"


def escape_references(values: object) -> object:
    """Escape each `${` in resolved values, so that it is not taken for a reference when they are read again."""
    if isinstance(values, dict):
        return {key: escape_references(value) for key, value in values.items()}
    if isinstance(values, list):
        return [escape_references(value) for value in values]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", values) if isinstance(values, str) else values


def _make_depth_error(place: str) -> InputError:
    return InputError(f"the settings nest more than {MAX_DEPTH} deep", fix="flatten them", place=place)


class _Builder:
    """Builds plain values from YAML nodes, records their lines, and stops as soon as a size limit is passed."""

    def __init__(self, loader: _Loader, name: str, lines: dict[Key, int]) -> None:
        self.loader = loader
        self.name = name
        self.lines = lines
        self.built = 0

    def place(self, node: yaml.Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"

    def build(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self.built += 1
        if depth > MAX_DEPTH:
            raise _make_depth_error(self.place(node))
        if self.built > MAX_VALUES:
            fix = "use fewer aliases, or a `block` with `repeat`"
            raise InputError(
                f"the file expands to over {MAX_VALUES:,} values", fix=fix, place=self.place(node)
            )
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self.build_mapping(node, key, depth + 1)
        if node.tag.rpartition(":")[2] not in ("str", *_SCALARS):
            raise InputError(
                f"the tag `{node.tag}` is not supported", fix="remove it", place=self.place(node)
            )
        try:
            return self.loader.construct_object(node)
        except (ValueError, LookupError):
            problem = f"{node.value!r:.60} is not a valid {node.tag.rpartition(':')[2]}"
            raise InputError(problem, fix="correct it, or put it in quotes", place=self.place(node)) from None

    def build_mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise InputError("a key must be plain text", fix="check the brackets", place=self.place(name))
            if name.style is None and name.value[:1].isspace():
                problem = f"the line is indented with {name.value[0]!a}, which only looks like a space"
                raise InputError(problem, fix="type the indentation again", place=self.place(name))
            if name.tag.endswith(":merge"):
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(other, yaml.MappingNode):
                        raise InputError(
                            "`<<` needs a mapping", fix="check the alias", place=self.place(name)
                        )
                    merged = self.build(other, key, depth) | merged
            elif name.value in own:
                problem = f"`{name.value}` is already set on line {self.lines[*key, name.value]}"
                raise InputError(problem, fix="keep one of the two", place=self.place(name))
            else:
                self.lines[*key, name.value] = name.start_mark.line + 1
                own[name.value] = self.build(value, (*key, name.value), depth)
        return merged | own
