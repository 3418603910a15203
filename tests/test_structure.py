"""Rules for the source that import-linter cannot express."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]


@cache
def modules():
    """The syntax tree of each module of the two packages, by its path from the root."""
    paths = [path for package in ("layers", "trainer") for path in sorted((ROOT / package).rglob("*.py"))]
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8")) for path in paths}


def nodes(*types):
    for path, tree in modules().items():
        yield from ((path, node) for node in ast.walk(tree) if isinstance(node, types))


def test_no_class_name_is_defined_twice():
    paths = defaultdict(list)
    for path, node in nodes(ast.ClassDef):
        paths[node.name.lstrip("_")].append(path)
    assert {name: each for name, each in paths.items() if len(each) > 1} == {}
